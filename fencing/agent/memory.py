"""What an agent keeps on the host's disk, so that a restart during an API outage changes no answer."""

import msgspec
from msgspec.structs import replace

from fencing.api.agent_lease import Assignment, Report
from fencing.api.witness import Revocation
from fencing.api.witness_keys import KeyRing

FORMAT = 1


class Pledge(msgspec.Struct, frozen=True):
    """A witness's word that it will not acknowledge a revocation of this boot until a later question frees it."""

    node: str
    lease_uid: str
    boot_id: str
    question_sent: float
    lapses: bool


class Memory(msgspec.Struct, frozen=True):
    """The keys and the acknowledgements are lost together or not at all.

    A witness that has forgotten an acknowledgement therefore has new keys. A member learns those only from its own
    Lease, and that version of its Lease shows the revocation.
    """

    keys: KeyRing
    version: int = FORMAT
    keys_follow: str = ""  # the controller's key; ours rotate when it does
    lease_uid: str = ""
    lease_version: str = ""
    assignment: Assignment | None = None
    recorded: Report | None = None
    proposed: tuple[Report, ...] = ()  # armed reports sent against `lease_version`, which may yet be stored
    timeout_asked: int = 0  # of the device, which may round it
    opened_boot: str = ""  # the boot in which the watchdog may be running
    unguarded_boot: str = ""  # the boot in which it was disarmed with no record of that
    revoked_boot: str = ""
    acknowledged: tuple[Revocation, ...] = ()
    pledges: tuple[Pledge, ...] = ()
    crash_boot: str = ""  # the boot whose secret `crash_notice` is
    crash_notice: str = ""


class Notebook:
    """The memory as it is now, and whether the disk has caught up with it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.edition = 1
        self.saved = 0

    def note(self, **changes: object) -> None:
        changed = replace(self.memory, **changes)
        if changed != self.memory:
            self.memory = changed
            self.edition += 1

    @property
    def on_disk(self) -> bool:
        return self.saved == self.edition
