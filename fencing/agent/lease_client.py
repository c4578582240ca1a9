"""When an agent reads and writes its Lease, and what it knows of it.

The invariant: `promises` holds every armed report of this boot that the Lease holds or may yet come to hold. A write
whose answer was lost stays in it until a later version of the Lease shuts that write out. A report is on the disk
before it is sent, so this is true after a restart too.

A Lease that shows this boot as suspended is no proof. The report is then written again as it stands, which lifts the
suspension, and the answer to that write is proof.
"""

from msgspec.structs import replace

from fencing.agent.asking import NEVER
from fencing.agent.effects import Outcome, Read, Trouble, Write
from fencing.agent.memory import Notebook
from fencing.api.agent_lease import AgentLease, Assignment, Report
from fencing.api.safety import upholds

_HURRIED_PERIOD = 0.5
_HURRY_FOR = 30.0
_AFTER_CONFLICT = 0.05


class LeaseClient:
    def __init__(self, boot_id: str, notebook: Notebook, now: float) -> None:
        self._boot_id = boot_id
        self._notebook = notebook
        self._request: Read | Write | None = None
        self._sent = self._due = self._changed = self._answered = self._create_at = now
        self._absent = False
        self._fresh = False  # the last request showed the Lease or its absence, so a write may follow
        self._write_refused = False
        self.lease: AgentLease | None = None  # only what this process has seen
        self.proved_at = NEVER
        self.refused_at = NEVER  # when the newest refused request was sent
        self.turned_away = False  # the API's last word was 401, 403 or 404
        self.has_read = False

    @property
    def promises(self) -> list[Report]:
        memory = self._notebook.memory
        reports = (memory.recorded, *memory.proposed)
        return [report for report in reports if report and report.armed and report.boot_id == self._boot_id]

    @property
    def isolation_timeout(self) -> float:
        promised = [report.isolation_timeout for report in self.promises]
        return min(promised) if promised else (self._notebook.memory.assignment or Assignment()).isolation_timeout

    @property
    def wake_at(self) -> float:
        return float("inf") if self._request else self._due

    def lost_for(self, now: float, isolation_timeout: float) -> float:
        """For how long the API server has not answered at all, or 0 if that is less than two reads."""
        silence = now - self._answered
        return silence if silence > isolation_timeout / 2 + 1 else 0.0

    def read_now(self, now: float) -> None:
        self._due, self._changed, self.turned_away, self._write_refused = now, now, False, False

    def is_recorded(self, report: Report) -> bool:
        memory = self._notebook.memory
        return bool(self.lease and not memory.proposed and replace(self.lease.report, serial=0) == report)

    def next_request(self, now: float, wanted: Report | None) -> Read | Write | None:
        if self._request:
            return None
        if self._fresh:
            self._request = self._lift() or (self._write(now, wanted) if wanted else None)
        if self._request is None and now >= self._due:
            self._request = Read(self._timeout)
        if self._request:
            self._sent, self._fresh = now, False
        return self._request

    @property
    def _timeout(self) -> float:
        return max(self.isolation_timeout / 2, 2.0)

    def _is_suspended(self, lease: AgentLease) -> bool:
        return lease.suspended and lease.boot_id == self._boot_id

    @upholds("6: a live agent lifts its suspension")
    def _lift(self) -> Write | None:
        """It promises nothing new, so it need not wait for the disk."""
        lease = self.lease
        if lease is None or lease.revoked_boot or not self._is_suspended(lease):
            return None
        return self._overwrite(lease, lease.report)

    def _overwrite(self, lease: AgentLease, report: Report) -> Write:
        serial = (lease.report.serial + 1) % 2**31
        return Write(replace(report, serial=serial), lease.uid, lease.resource_version, self._timeout)

    def _write(self, now: float, wanted: Report) -> Write | None:
        lease = self.lease
        if lease is None:
            may_create = self._absent and now >= self._create_at and not (wanted.armed or wanted.stopped)
            return Write(wanted, "", "", self._timeout) if may_create else None
        if lease.revoked_boot or self.is_recorded(wanted):
            return None
        proposed = self._notebook.memory.proposed
        if wanted.armed:
            if wanted not in proposed:
                self._notebook.note(proposed=(*proposed, wanted))
            if not self._notebook.on_disk:
                return None
        return self._overwrite(lease, wanted)

    def answered(self, now: float, outcome: Outcome, hurry: bool) -> None:
        request, self._request = self._request, None
        wrote = isinstance(request, Write)
        if outcome is not Trouble.UNREACHABLE:
            self._answered = now
        # A refused write alone may be an admission rule's answer to a revocation, so a read must follow it.
        refused = outcome is Trouble.REFUSED
        self.turned_away = not wrote and (refused or outcome is Trouble.GONE)
        if isinstance(outcome, AgentLease):
            self.turned_away = self._write_refused and not wrote
            self._saw(now, outcome)
        elif outcome is Trouble.GONE and not wrote:
            self._lost(now)
        elif refused:
            self.refused_at = self._sent
        self._write_refused = wrote and refused

        period = self.isolation_timeout / 4
        if hurry or (not self.promises and now - self._changed < _HURRY_FOR and not self._is_held()):
            period = min(period, _HURRIED_PERIOD)
        self._due = now + _AFTER_CONFLICT if outcome is Trouble.CONFLICT else self._sent + period

    def _is_held(self) -> bool:
        """Whether it is settled that we do not arm, so that nothing is gained by reading often."""
        assignment = self.lease and self.lease.assignment
        return bool(assignment and assignment.hold and len(assignment.members) >= 2)

    def _saw(self, now: float, lease: AgentLease) -> None:
        memory = self._notebook.memory
        if (lease.uid, lease.resource_version) != (memory.lease_uid, memory.lease_version):
            self._changed = now
            self._notebook.note(lease_uid=lease.uid, lease_version=lease.resource_version, proposed=())
        # Without an assignment we do not arm, but the others may still need our answers.
        self._notebook.note(recorded=lease.report, assignment=lease.assignment or memory.assignment)
        self.lease, self._absent, self._fresh, self.has_read = lease, False, True, True
        if self._is_proof(lease):
            self.proved_at = self._sent

    @upholds("1: a suspended Lease is no proof")
    def _is_proof(self, lease: AgentLease) -> bool:
        return lease.revoked_boot != self._boot_id and not self._is_suspended(lease)

    def _lost(self, now: float) -> None:
        if self.lease:
            # Long enough for an uninstall to finish, and a Lease deleted by mistake still comes back.
            self._create_at = now + max(10.0, 3 * self.isolation_timeout)
        self._notebook.note(lease_uid="", lease_version="", recorded=None, proposed=())
        self.lease, self._absent, self._fresh, self.has_read = None, True, True, True
