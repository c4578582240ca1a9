"""Leader election on a Lease, with a hand-over to a chosen standby. It does no I/O, so the simulation runs it too.

A leader trusts its term for VALID seconds from when it sent its last good renewal. A standby takes over only after it
has seen the same renewal for DURATION seconds, and by compare-and-swap. Each times this on its own clock, so two terms
never overlap unless one clock runs a fifth faster than the other. `election` is the thread around this.

An install in another namespace has a Lease of the same name. The install whose Lease is older acts, so a Lease that
somebody makes later cannot stop it.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.objects import Lease, Meta
from fencing.api.safety import upholds

DURATION = 8
VALID = 6.5
RENEW_EVERY = 2.0
_RENEW_AT_MOST_EVERY = 0.1
_RETRY = 0.25
_HANDOVER_REQUEST_LASTS = 3.0
# Two controllers whose nodes must both be fenced would otherwise pass the Lease back and forth.
_REST_AFTER_HANDOVER = 15.0
_REST_WHEN_BLIND = 15.0
# Longer than any term that the restored Lease has forgotten, and than a kubelet takes to report its boot again.
_REST_AFTER_RESTORE = 12.0
_RIVAL_LASTS = 20.0  # after its Lease last changed: longer than a takeover within that install


class Write(NamedTuple):
    """Create the Lease if it has no UID, and else compare-and-swap it. Answer with `stored` or `failed`."""

    lease: Lease


class TermBegan(NamedTuple):
    term: str


class TermEnded(NamedTuple):
    why: str


class Renewal(NamedTuple):
    """The last Write has renewed our term, and was stored as this version."""

    version: int


Output = Write | TermBegan | TermEnded | Renewal


class Candidate:
    """Call `tick` after each input, and at `wake_at`. `now` must be a clock that runs on through a suspend."""

    def __init__(self, identity: str, namespace: str, node_name: str) -> None:
        self.identity, self._node_name = identity, node_name
        self.scope = Scope(Lease, fields=f"metadata.name={keys.LEADER_LEASE}")
        self.blank = Lease(Meta(keys.LEADER_LEASE, namespace))
        self.term, self._terms = "", 0
        self.wake_at = math.inf
        self._lease: Lease | None = None  # None until it has been listed, and `blank` if there is none
        self._writing_since: float | None = None
        self._free_at = self._renewed = self._not_before = self._hand_over_until = self._rest_until = -math.inf
        self._renew_now = self._stopped = False
        self._resting = -math.inf, ""  # until when we must not lead, and why
        self._rivals: dict[str, tuple[Lease, float]] = {}  # by namespace, with the time until which each is live
        self._begin_at: float | None = None  # when a younger install has had the time to stop

    @upholds("election: a term runs out")
    def leads(self, term: str, now: float) -> bool:
        """Once this is False for a term, it stays so."""
        return bool(term) and term == self.term and now < self._renewed + VALID

    def renew_now(self) -> None:
        self._renew_now = True

    def hand_over(self, now: float) -> None:
        """Asks a standby on another node to take over. The request lapses unless it is repeated."""
        self._renew_now |= now > self._hand_over_until
        self._hand_over_until = now + _HANDOVER_REQUEST_LASTS

    def resign(self, now: float) -> None:
        self._resting = now + _REST_WHEN_BLIND, "it cannot see the cluster"

    def yields_to(self, now: float) -> str:
        """The namespace of an older install that is running, if there is one."""
        ours = self._lease
        for namespace, (lease, live_until) in self._rivals.items():
            if now < live_until and not (ours and ours.uid and _seniority(ours) < _seniority(lease)):
                return namespace
        return ""

    def stop(self) -> list[Output]:
        self._stopped = True
        return self._end_term("it is stopping")

    def resignation(self) -> Lease | None:
        """After `stop`: the write that spares a standby the wait, while the Lease still names us."""
        ours = self._lease is not None and self._lease.spec.holder_identity == self.identity
        return locks.released(_annotated(self._lease, {})) if ours and self._lease else None

    def watched(self, change: Change, now: float) -> None:
        home = self.blank.metadata.namespace
        if isinstance(change, Listed):
            if change.restored:
                self._forget(now)
            found = {each.metadata.namespace: each for each in change.objects if isinstance(each, Lease)}
            self.observe(found.pop(home, self.blank), now)
            for rival in found.values():
                self._observe_rival(rival, now)
        elif isinstance(change, Seen) and isinstance(change.obj, Lease):
            (self.observe if change.obj.metadata.namespace == home else self._observe_rival)(change.obj, now)
        elif isinstance(change, Gone) and self._lease and self._lease.uid == change.obj.uid:
            self.observe(self.blank, now)

    @upholds("election: a restore")
    def _forget(self, now: float) -> None:
        self._lease, self._resting = None, (now + _REST_AFTER_RESTORE, "etcd was restored")

    def _observe_rival(self, lease: Lease, now: float) -> None:
        known = self._rivals.get(lease.metadata.namespace)
        if (known[0].spec != lease.spec) if known else lease.spec.holder_identity:
            self._rivals = {name: rival for name, rival in self._rivals.items() if now < rival[1] + 3600}
            self._rivals[lease.metadata.namespace] = lease, now + _RIVAL_LASTS

    def observe(self, lease: Lease, now: float) -> None:
        old = self._lease
        same = old is not None and lease.uid == old.uid != ""
        if old and same and int(lease.metadata.resource_version) <= int(old.metadata.resource_version):
            return
        self._lease = lease
        if old and same and lease.spec == old.spec:
            return
        # Deleting the Lease does not end its holder's term.
        if lease.spec.holder_identity or (old and lease is self.blank and old.spec.holder_identity):
            self._free_at = now + DURATION
        elif lease is not self.blank:
            self._free_at = -math.inf

    def tick(self, now: float, wall: float) -> list[Output]:
        outputs = self._end_lapsed_term(now)
        self.wake_at = self._renewed + VALID if self.term else math.inf
        lease = self._lease
        if lease is None or self._stopped or self._writing_since is not None:
            return outputs
        if (rival := self.yields_to(now)) or now < self._resting[0]:
            self.wake_at = self._rivals[rival][1] if rival else self._resting[0]
            return outputs + self._end_term(f"the install in {rival} is older" if rival else self._resting[1])
        holder, successor = lease.spec.holder_identity, lease.metadata.annotations.get(keys.SUCCESSOR)
        if holder != self.identity and lease is not self.blank:
            outputs += self._end_term(f"the Lease names {holder or 'nobody'}")
        if holder == self.identity and successor and now < self._hand_over_until:
            outputs += self._end_term(f"it hands over to {successor}, since its own node must be fenced")
            self._rest_until = now + _REST_AFTER_HANDOVER
            due, wanted = now, locks.taken(_annotated(lease, {}), successor, DURATION, wall)
        else:
            due, wanted = self._next_write(lease, now, wall)
        if (due := max(due, self._not_before)) > now:
            self.wake_at = min(self.wake_at, due)
            return outputs
        self._writing_since, self._renew_now = now, False
        return [*outputs, Write(wanted)]

    def stored(self, lease: Lease, now: float) -> list[Output]:
        sent, self._writing_since = self._writing_since, None
        self.observe(lease, now)
        if sent is None or lease.spec.holder_identity != self.identity or self._stopped:
            return []
        outputs = self._end_lapsed_term(now)
        if sent > self._renewed + VALID:
            self._begin_at = None  # A younger install may have missed us meanwhile.
        self._renewed = sent
        if not self.term:
            if not self._may_begin(now):
                self._not_before = now + RENEW_EVERY
                return outputs
            self._terms += 1
            self.term = f"{self.identity}/{self._terms}"
            outputs.append(TermBegan(self.term))
        return [*outputs, Renewal(int(lease.metadata.resource_version))]

    def failed(self, now: float, *, overtaken_by: Lease | None = None, retry_after: float = 0.0) -> None:
        """`overtaken_by` is the other version that a read has found after a conflict."""
        self._writing_since = None
        if overtaken_by:
            self.observe(overtaken_by, now)
        else:
            self._not_before = now + max(_RETRY, min(retry_after, RENEW_EVERY))

    def _may_begin(self, now: float) -> bool:
        if self.yields_to(now) or now < self._resting[0]:
            return False
        if any(now < live_until for _, live_until in self._rivals.values()):
            self._begin_at = self._begin_at or now + DURATION
            if now < self._begin_at:
                return False
        self._begin_at = None
        return True

    def _next_write(self, lease: Lease, now: float, wall: float) -> tuple[float, Lease]:
        notes = lease.metadata.annotations
        marks = {keys.HANDOVER: self._node_name} if self.term and now < self._hand_over_until else {}
        ours = locks.taken(_annotated(lease, marks), self.identity, DURATION, wall)
        if self.term:
            return self._renewed + (_RENEW_AT_MOST_EVERY if self._renew_now else RENEW_EVERY), ours
        if lease.spec.holder_identity == self.identity:
            return now, ours
        leaving = notes.get(keys.HANDOVER, "")
        if (
            leaving not in ("", self._node_name)
            and keys.SUCCESSOR not in notes
            and self._rest_until <= now < self._free_at
        ):
            return now, _annotated(lease, {keys.HANDOVER: leaving, keys.SUCCESSOR: self.identity})
        return self._free_at, ours

    def _end_lapsed_term(self, now: float) -> list[Output]:
        return [] if self.leads(self.term, now) else self._end_term("it could not renew its Lease in time")

    def _end_term(self, why: str) -> list[Output]:
        ended, self.term = self.term, ""
        return [TermEnded(why)] if ended else []


def _seniority(lease: Lease) -> tuple[str, str]:
    return lease.metadata.creation_timestamp or "", lease.metadata.namespace


def _annotated(lease: Lease, handover: dict[str, str]) -> Lease:
    others = {k: v for k, v in lease.metadata.annotations.items() if k not in (keys.HANDOVER, keys.SUCCESSOR)}
    return replace(lease, metadata=replace(lease.metadata, annotations={keys.FORMAT: "1", **others, **handover}))
