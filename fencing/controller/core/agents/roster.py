"""What a controller knows of every agent. `groups` keeps it in step with the Leases, and the monitor reads it."""

from dataclasses import dataclass, field

from fencing.api.agent_lease import AgentLease, Peer, endpoint
from fencing.api.witness_keys import KeyRing
from fencing.controller.core.runtime.memory import NEVER


@dataclass(slots=True)
class Entry:
    lease: AgentLease
    reported: float  # when we saw its present report
    alive: float  # when it last showed that it runs
    machine_silent: float = 25.0
    seat: tuple[int, str] | None = None  # the size of group that it wants and its zone; None keeps it out of groups
    group: str = ""
    members: tuple[str, ...] | None = None  # None until the groups have been planned with it in mind
    orphaned: float | None = None  # since when it has had no Node
    term: str = ""  # in which `group` and `members` were planned
    surplus: dict[str, float] = field(default_factory=dict)  # the peers that it no longer needs, and since when

    @property
    def peer(self) -> Peer | None:
        report = self.lease.report
        usable = report.keys and endpoint(report.address)
        return Peer(self.lease.node, report.address, report.keys, report.crash_digest) if usable else None

    @property
    def asks(self) -> set[str]:
        """All whom the agent may be asking, by what its Lease says."""
        lease = self.lease
        return {*lease.witnesses, *(lease.assignment.members if lease.assignment else ())} - {lease.node}


@dataclass
class Roster:
    entries: dict[str, Entry] = field(default_factory=dict)
    asked_by: dict[str, set[str]] = field(default_factory=dict)  # the reverse of `Entry.asks`
    ring: KeyRing | None = None
    planned: float = NEVER
    changed: dict[str, None] = field(default_factory=dict)  # for the monitor, which takes them out
    edition: int = 0  # goes up when anybody's keys may have changed

    def link(self, name: str, before: set[str], after: set[str]) -> None:
        for other in after - before:
            self.asked_by.setdefault(other, set()).add(name)
        for other in before - after:
            self.asked_by[other].discard(name)
            if not self.asked_by[other]:
                del self.asked_by[other]
