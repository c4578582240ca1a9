"""What the agent's protocol asks of the world, and how the API server's answers come back to it."""

import enum

import msgspec

from fencing.agent.memory import Memory
from fencing.api.agent_lease import AgentLease, Report
from fencing.api.witness import Send


class Read(msgspec.Struct, frozen=True):
    """A consistent read of the agent's Lease, given up after `timeout`."""

    timeout: float


class Write(msgspec.Struct, frozen=True):
    """Store the report if the Lease is still this version. With no `uid`, create the Lease."""

    report: Report
    uid: str
    resource_version: str
    timeout: float


class Save(msgspec.Struct, frozen=True):
    memory: Memory
    edition: int


class Discard(msgspec.Struct, frozen=True):
    """A message was authentic, but old or not an answer to anything that we asked."""


class Exit(msgspec.Struct, frozen=True):
    pass


Effect = Read | Write | Save | Send | Discard | Exit


class Trouble(enum.Enum):
    GONE = "gone"  # the API server says that there is no such Lease
    CONFLICT = "conflict"
    REFUSED = "refused"  # 401, 403, or a 404 that is not about the Lease
    INVALID = "invalid"  # it answered, and turned the request down for another reason
    UNREACHABLE = "unreachable"  # no usable answer; a write may still have happened, or happen later


Outcome = AgentLease | Trouble
