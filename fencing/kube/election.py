"""The thread that runs a `Candidate` against the API server: it watches the leader's Lease, and writes it."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, assert_never

from fencing.api.changes import Change
from fencing.api.objects import Lease
from fencing.kube.candidate import VALID, Candidate, Output, Renewal, TermBegan, TermEnded, Write
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from fencing.kube.watch import Watch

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
        self._client, self._listener = client, listener
        self._candidate = Candidate(self.identity, namespace, node_name)
        self._changed = threading.Condition()  # guards the candidate
        self._sent = 0.0  # when the last write was sent, on the engine's clock
        self._stopping = self._failing = False
        self.yields_to = ""  # the namespace of another install, while that one acts
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Gives the Lease up, so that a standby need not wait for it to run out."""
        with self._changed:
            self._stopping = True
            self._report(self._candidate.stop())
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(VALID)

    def leads(self, term: str) -> bool:
        with self._changed:
            return self._candidate.leads(term, _through_suspend())

    def renew_now(self) -> None:
        self._tell(self._candidate.renew_now)

    def hand_over(self) -> None:
        self._tell(lambda: self._candidate.hand_over(_through_suspend()))

    def resign(self) -> None:
        self._tell(lambda: self._candidate.resign(_through_suspend()))

    def _say_who_acts(self) -> None:
        rival = self._candidate.yields_to(_through_suspend())
        if rival and rival != self.yields_to:
            log.warning(
                "This controller does nothing, since another install runs in the namespace %s, and only one may act. "
                "Remove one of the two.",
                rival,
            )
        self.yields_to = rival

    def _tell(self, action: Callable[[], None]) -> None:
        with self._changed:
            action()
            self._changed.notify()

    def _run(self) -> None:
        candidate = self._candidate
        watch = Watch(self._client, candidate.scope, self._watched)
        while not self._stopping:
            with self._changed:
                wanted = self._report(candidate.tick(_through_suspend(), time.time()))
                self._say_who_acts()
                if wanted is None and not self._stopping:
                    self._changed.wait(min(candidate.wake_at - _through_suspend(), 0.5))
            if wanted:
                self._write(wanted)
        watch.stop()
        for _ in range(3):
            if wanted := candidate.resignation():
                self._write(wanted)

    def _watched(self, change: Change) -> None:
        self._tell(lambda: self._candidate.watched(change, _through_suspend()))

    def _report(self, outputs: list[Output]) -> Lease | None:
        """Returns the Lease that is to be written, if there is one."""
        wanted = None
        for output in outputs:
            match output:
                case Write(lease):
                    wanted = lease
                case TermBegan(term):
                    log.info("This controller leads, as %s.", self.identity)
                    self._listener.elected(term)
                case TermEnded(why):
                    level = logging.INFO if self._stopping else logging.WARNING
                    log.log(level, "This controller no longer leads: %s.", why)
                    self._listener.deposed()
                case Renewal(version):
                    self._listener.renewed(self._sent, version)
                case _:
                    assert_never(output)
        return wanted

    def _write(self, wanted: Lease) -> None:
        self._sent = time.monotonic()
        try:
            stored = (self._client.update_insistently if wanted.uid else self._client.create)(wanted, timeout=VALID / 2)
        except ApiError as error:
            self._failed(error, wanted)
            return
        with self._changed:
            self._failing = False
            self._report(self._candidate.stored(stored, _through_suspend()))

    def _failed(self, error: ApiError, wanted: Lease) -> None:
        other, restores = None, self._client.restores
        if error.status in (404, 409):
            try:
                found = self._client.get(Lease, wanted.key, timeout=VALID / 2) or self._candidate.blank
                other = found if found.metadata.resource_version != wanted.metadata.resource_version else None
                if found.older_than(wanted):
                    self._client.note_restore(restores)
                    other = None
            except ApiError as second:
                error = second
        if not (other or self._failing):
            log.warning("cannot write the leader's Lease: %s", error)
        self._failing = other is None
        with self._changed:
            self._candidate.failed(_through_suspend(), overtaken_by=other, retry_after=error.retry_after)
