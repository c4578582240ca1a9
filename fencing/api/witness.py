"""What agents and the controller say to each other. `witness_seal` turns these into authenticated datagrams.

A time in a message is read on its sender's clock, and means something only when it is echoed back to that sender.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from fencing.api.agent_lease import BootID, Name

CONTROLLER = ""  # the controller's name as a sender or receiver; no node can have it
PORT = 9741
HELLO_PERIOD = 10.0  # the leader polls every agent this often, which also keeps a NAT's mapping alive

Time = Annotated[float, Meta(ge=-1e12, le=1e12)]
Age = Annotated[float, Meta(ge=0, le=1e12)]
UID = Annotated[str, Meta(max_length=64)]


def ask_period(isolation_timeout: float, machine_silent: float) -> float:
    """How often an agent asks each of its group: several times in either time-out."""
    return max(0.1, min(isolation_timeout / 4, machine_silent / 5, 1.0))


class Revocation(msgspec.Struct, frozen=True, array_like=True):
    """Signed by the controller, so that a witness can pass it on but not make it up."""

    node: Name
    lease_uid: UID
    boot_id: BootID
    signature: Annotated[bytes, Meta(max_length=64)] = b""

    @property
    def subject(self) -> tuple[str, str, str]:
        return self.node, self.lease_uid, self.boot_id


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """What a witness knows of one member."""

    node: Name
    boot_id: BootID  # empty if it has never answered
    heard_ago: Age | None
    missing: bool
    api_lost_for: Age = 0.0


class Ask(msgspec.Struct, frozen=True, array_like=True, tag=1):
    """Agent to witness: am I revoked?"""

    lease_uid: UID
    boot_id: BootID
    sent: Time
    holds_pledge: bool = False  # it may still count on this witness's pledge
    unguarded: bool = False  # its Lease says armed, and its watchdog is off
    suspendable: bool = False  # as in its report, which a release 1 agent that has taken its place may not rewrite


class Answer(msgspec.Struct, frozen=True, array_like=True, tag=2):
    """Witness to agent. With no revocation it means "not revoked"."""

    question: Ask
    boot_id: BootID
    revocation: Revocation | None = None
    pledged: bool = False  # it is being uninstalled, and will acknowledge no revocation of this boot for a while
    api_lost_for: Age = 0.0


class Poll(msgspec.Struct, frozen=True, array_like=True, tag=3):
    """Controller to agent: are you there, what do you know of this member, and take note of this revocation."""

    session: UID
    serial: int
    sent: Time
    about: Name = ""
    revocation: Revocation | None = None


class Status(msgspec.Struct, frozen=True, array_like=True, tag=4):
    """Agent to controller, in reply to the poll sent at `echo`, or unasked."""

    session: UID
    boot_id: BootID
    serial: int
    echo: Time | None = None
    api_lost_for: Age = 0.0
    sighting: Sighting | None = None
    acknowledged: tuple[Name, UID, BootID] | None = None
    vouched_ago: Age | None = None  # with `acknowledged`: it has not vouched for that node for at least this long


Message = Ask | Answer | Poll | Status


class Send(msgspec.Struct, frozen=True):
    """A message to deliver. `route` is the source of an earlier datagram, to use instead of the receiver's address."""

    to: str
    message: Message
    route: object = None


class Freshness:
    """Tells a new message from a replayed one: within a boot or session, a sender's numbers only go up."""

    _KEPT = 8

    def __init__(self) -> None:
        self._newest: dict[str, float] = {}

    def admit(self, run: str, number: float) -> bool:
        newest = self._newest.get(run)
        if newest is not None and number <= newest:
            return False
        self._newest.pop(run, None)
        self._newest[run] = number
        if len(self._newest) > self._KEPT:
            del self._newest[next(iter(self._newest))]
        return True
