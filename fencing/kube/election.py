"""Leader election on a Lease, with a hand-over to a chosen standby.

A leader trusts its term for VALID seconds from when it sent its last good renewal. A standby takes over only after it
has seen the same renewal for DURATION seconds, and by compare-and-swap. Each times this on its own clock, so two terms
never overlap unless one clock runs a fifth faster than the other.
"""

import logging
import math
import secrets
import socket
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.objects import Lease, Meta
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from fencing.kube.watch import Watch

DURATION = 8
VALID = 6.5
RENEW_EVERY = 2.0
_RENEW_AT_MOST_EVERY = 0.1
_RETRY = 0.25
_HANDOVER_WISH = 3.0
# Two controllers whose nodes must both be fenced would otherwise pass the Lease back and forth.
_REST_AFTER_HANDOVER = 15.0
log = logging.getLogger(__name__)


class Listener(NamedTuple):
    elected: Callable[[str], object]
    deposed: Callable[[], object]
    renewed: Callable[[float, int], object]  # when the renewal was sent, and the version that it got


def _through_suspend() -> float:
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Election:
    def __init__(self, client: Client, namespace: str, node_name: str, listener: Listener) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._client, self._node_name, self._listener = client, node_name, listener
        self._blank = Lease(Meta(keys.LEADER_LEASE, namespace))
        self._changed = threading.Condition()
        self._lease: Lease | None = None  # None until it has been listed, and `_blank` if there is none
        self._free_at = -math.inf
        self._term, self._terms = "", 0
        self._valid_until = self._sent = self._not_before = self._wish_until = self._rest_until = -math.inf
        self._renew_now = self._stopping = self._failing = False
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Gives the Lease up, so that a standby need not wait for it to run out."""
        with self._changed:
            self._stopping = True
            self._end_term("it is stopping")
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(VALID)

    def leads(self, term: str) -> bool:
        """Once this is False for a term, it stays so."""
        with self._changed:
            return bool(term) and term == self._term and _through_suspend() < self._valid_until

    def renew_now(self) -> None:
        with self._changed:
            self._renew_now = True
            self._changed.notify()

    def hand_over(self) -> None:
        """Asks a standby on another node to take over. The wish lapses unless it is repeated."""
        with self._changed:
            now = time.monotonic()
            self._renew_now |= now > self._wish_until
            self._wish_until = now + _HANDOVER_WISH
            self._changed.notify()

    def _run(self) -> None:
        scope = Scope(Lease, self._blank.metadata.namespace, f"metadata.name={keys.LEADER_LEASE}")
        watch = Watch(self._client, scope, self._watched)
        while True:
            with self._changed:
                if self._stopping:
                    break
                now = time.monotonic()
                due, wanted = self._plan(now)
                if (due := max(due, self._not_before)) > now or wanted is None:
                    self._changed.wait(min(due - now, 0.5))
                    continue
                self._renew_now = False
            self._write(wanted)
        watch.stop()
        for _ in range(3):
            if self._lease and self._lease.spec.holder_identity == self.identity:
                self._write(locks.released(_annotated(self._lease, {})))

    def _plan(self, now: float) -> tuple[float, Lease | None]:
        """The next write, and when it is due."""
        lease = self._lease
        if lease is None:
            return math.inf, None
        holder, notes = lease.spec.holder_identity, lease.metadata.annotations
        if self._term and not self.leads(self._term):
            self._end_term("it could not renew its Lease in time")
        if self._term and holder != self.identity and lease is not self._blank:
            self._end_term(f"the Lease names {holder or 'nobody'}")
        wishes = now < self._wish_until
        if holder == self.identity and wishes and (successor := notes.get(keys.SUCCESSOR)):
            self._end_term(f"it hands over to {successor}, since its own node must be fenced")
            self._rest_until = now + _REST_AFTER_HANDOVER
            return now, locks.taken(_annotated(lease, {}), successor, DURATION, time.time())
        marks = {keys.HANDOVER: self._node_name} if wishes and self._term else {}
        ours = locks.taken(_annotated(lease, marks), self.identity, DURATION, time.time())
        if self._term:
            return self._sent + (_RENEW_AT_MOST_EVERY if self._renew_now else RENEW_EVERY), ours
        if holder == self.identity:
            return now, ours
        leaving = notes.get(keys.HANDOVER)
        asked = leaving and leaving != self._node_name and keys.SUCCESSOR not in notes
        if asked and self._rest_until <= now < self._free_at:
            return now, _annotated(lease, {keys.HANDOVER: leaving or "", keys.SUCCESSOR: self.identity})
        return self._free_at, ours

    def _write(self, wanted: Lease) -> None:
        sent, valid_until = time.monotonic(), _through_suspend() + VALID
        try:
            store = self._client.update if wanted.uid else self._client.create
            stored = store(wanted, timeout=VALID / 2)
        except ApiError as error:
            self._failed(error, wanted)
            return
        with self._changed:
            self._failing = False
            self._take_in(stored)
            if stored.spec.holder_identity != self.identity or self._stopping:
                return
            if self._term and not self.leads(self._term):
                self._end_term("it could not renew its Lease in time")
            self._sent, self._valid_until = sent, valid_until
            if not self._term:
                self._terms += 1
                self._term = f"{self.identity}/{self._terms}"
                log.info("This controller leads, as %s.", self.identity)
                self._listener.elected(self._term)
            self._listener.renewed(sent, int(stored.metadata.resource_version))

    def _failed(self, error: ApiError, wanted: Lease) -> None:
        if error.status in (404, 409):
            try:
                found = self._client.get(Lease, self._blank.key, timeout=VALID / 2) or self._blank
                with self._changed:
                    self._take_in(found)
                if found.metadata.resource_version != wanted.metadata.resource_version:
                    return
            except ApiError as second:
                error = second
        if not self._failing:
            log.warning("cannot write the leader's Lease: %s", error)
        self._failing = True
        self._not_before = time.monotonic() + max(_RETRY, min(error.retry_after, RENEW_EVERY))

    def _watched(self, change: Change) -> None:
        with self._changed:
            if isinstance(change, Listed | Seen):
                found = next(iter(change.objects), None) if isinstance(change, Listed) else change.obj
                self._take_in(found if isinstance(found, Lease) else self._blank)
            elif isinstance(change, Gone) and self._lease and self._lease.uid == change.obj.uid:
                self._take_in(self._blank)
            self._changed.notify()

    def _take_in(self, lease: Lease) -> None:
        old = self._lease
        if old and lease.uid == old.uid and lease.uid:
            if int(lease.metadata.resource_version) <= int(old.metadata.resource_version):
                return
            if lease.spec == old.spec:
                self._lease = lease
                return
        self._lease = lease
        # Deleting the Lease does not end its holder's term.
        held = lease.spec.holder_identity or (old and lease is self._blank and old.spec.holder_identity)
        if held:
            self._free_at = time.monotonic() + DURATION
        elif lease is not self._blank:
            self._free_at = -math.inf

    def _end_term(self, why: str) -> None:
        if self._term:
            self._term = ""
            log.log(logging.INFO if self._stopping else logging.WARNING, "This controller no longer leads: %s.", why)
            self._listener.deposed()


def _annotated(lease: Lease, handover: dict[str, str]) -> Lease:
    others = {k: v for k, v in lease.metadata.annotations.items() if k not in (keys.HANDOVER, keys.SUCCESSOR)}
    return replace(lease, metadata=replace(lease.metadata, annotations={keys.FORMAT: "1", **others, **handover}))
