"""Lists a scope, and then follows its changes for ever.

A watch that is quiet looks the same as one whose server has hung. So we ask the server to end each watch after some
seconds, and give up on a server that does not. The next watch resumes at the same resourceVersion, so nothing is
missed. We list again if the server has forgotten that version, or has not reached it because etcd was restored.
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping

import msgspec

from fencing.api.changes import Bookmark, Broken, Change, Gone, Listed, Scope, Seen
from fencing.api.objects import Meta, Object, Pod
from fencing.kube.client import Client, decode, path_of
from fencing.kube.errors import ApiError, from_reply
from fencing.kube.transport import FAILURES, Call

LONGEST_BACKOFF = 2.0
# The client's heartbeat notices a failed server long before these are over, unless our watches may be on several.
_LIFETIME_IF_SCATTERED, _LIFETIME_IF_BUSY, _LIFETIME_IF_QUIET = 5, 30, 120
_OVERDUE_AFTER = 2.0
_RESTORE_CHECKS_APART = 15.0
log = logging.getLogger(__name__)


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Marker(msgspec.Struct):
    metadata: Meta


_NOTHING: Mapping[str, Object] = {}
_decode_line = msgspec.json.Decoder(_Line).decode


def list_scope(client: Client, scope: Scope, known: Mapping[str, Object] = _NOTHING, *, cached: bool = False) -> Listed:
    """An object that is `known` at the same version stands in for its copy, so that a relist needs little memory."""
    objects, first = [], ""
    for page, version in client.pages(
        scope.kind, namespace=scope.namespace, fields=scope.fields, version="0" if cached else ""
    ):
        first = first or version
        objects += [old if (old := known.get(obj.key)) and old.metadata == obj.metadata else obj for obj in page]
    return Listed(scope, objects, int(first))


class Watch:
    """Hands every change in a scope to `deliver`, in order, from a thread of its own.

    It reports `Broken` when it cannot resume, and not for a lost connection that it replaces at the first attempt.
    Once it has caught up, it lets changes gather for `gather` seconds: waking for each costs more than taking it in.
    """

    def __init__(
        self,
        client: Client,
        scope: Scope,
        deliver: Callable[[Change], object],
        *,
        known: Mapping[str, Object] = _NOTHING,
        gather: float = 0.0,
    ) -> None:
        self._client, self._scope, self._deliver = client, scope, deliver
        self._known, self._gather = known, gather
        self._stopped = threading.Event()
        self._call: Call | None = None
        self._version = 0  # we have delivered every change up to this one
        self._must_list = True
        self._broken = False
        self._busy = True  # whether an object has changed since the last check for a restore
        self._watching = False  # whether the last request was the watch itself
        self._restores = client.restores
        self._checked = time.monotonic()
        self._cut_short = False  # whether the last watch ended before its time, as when its server stops
        threading.Thread(target=self._run, name=f"watch-{scope.kind.KIND.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if call := self._call:
            call.cancel()

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            began = time.monotonic()
            pause = 0.0
            try:
                for change in self._changes():
                    if self._stopped.is_set():
                        return
                    self._deliver(change)
            except ApiError as error:
                if self._stopped.is_set():
                    return
                # 410 is for a version that is too old, and 504 for one that is too new.
                self._must_list |= error.status in (410, 504) and self._watching
                if error.status != 410:
                    self._deliver(Broken(self._scope, str(error)))
                    if not self._broken:
                        log.warning("cannot watch %s: %s", self._scope.kind.KIND.plural, error)
                    self._broken = True
                pause = error.retry_after
            failures = failures + 1 if time.monotonic() - began < 1 else 0
            if failures > 1 or pause:
                backoff = min(0.05 * 2 ** min(failures, 10), LONGEST_BACKOFF)
                self._stopped.wait(max(pause, backoff * random.uniform(0.5, 1)))

    def _changes(self) -> Iterator[Change]:
        scope, self._watching = self._scope, False
        lifetime = _LIFETIME_IF_BUSY if self._busy else _LIFETIME_IF_QUIET
        # A restore that loses anything takes a busy watch's version back, and that watch then tells the quiet ones.
        check_is_due = self._busy and time.monotonic() - self._checked > _RESTORE_CHECKS_APART
        if not self._must_list and (self._cut_short or check_is_due):
            # A server accepts a watch from a version that it has not reached, and then stays silent until it has.
            by_name = scope.fields if scope.fields.startswith("metadata.name=") else ""
            self._compare(self._client.current_version(scope.kind, scope.namespace, by_name))
        if self._must_list or self._restores != self._client.restores:
            yield self._list()
        self._watching = True
        for line in self._lines(_LIFETIME_IF_SCATTERED if self._client.router.watches_may_be_scattered else lifetime):
            if line.type == "ERROR":
                status = msgspec.json.decode(line.object)
                raise from_reply(status.get("code", 500), "", status, "")
            obj = None if line.type == "BOOKMARK" else decode(scope.kind, line.object)
            meta = obj.metadata if obj else msgspec.json.decode(line.object, type=_Marker).metadata
            self._version = int(meta.resource_version)
            if obj is None:
                yield Bookmark(scope, self._version)
            else:
                self._busy = True
                yield Gone(scope, obj) if line.type == "DELETED" else Seen(scope, obj)

    def _compare(self, current_version: int) -> None:
        if current_version < self._version:
            self._client.note_restore(self._restores)
        self._checked, self._busy = time.monotonic(), False

    def _list(self) -> Listed:
        scope, restores = self._scope, self._client.restores
        # To find one node's pods, a consistent list may read every pod in etcd. The server's cache has an index.
        # It may be behind, as any watch may. A later list is consistent, so that we never go back in time.
        cached = scope.kind is Pod and not self._version
        listed = list_scope(self._client, scope, self._known if restores == self._restores else _NOTHING, cached=cached)
        self._compare(listed.version)
        if listed.version < self._version:
            restores = self._client.restores
        restored = bool(self._version) and restores != self._restores
        self._version, self._restores, self._must_list = listed.version, restores, False
        return msgspec.structs.replace(listed, restored=restored)

    def _lines(self, lifetime: int) -> Iterator[_Line]:
        """One watch request's events. It ends quietly if its connection is lost."""
        scope, client = self._scope, self._client
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(lifetime),
            "fieldSelector": scope.fields,
        }
        self._cut_short = True
        reply, call = client.stream(path_of(scope.kind, namespace=scope.namespace), query, lifetime + _OVERDUE_AFTER)
        self._call, rest = call, b""
        try:
            if self._stopped.is_set() or self._restores != client.restores:
                return
            asked = time.monotonic()
            for chunk in reply.stream(None) if reply.chunked else iter(reply.read1, b""):
                call.route.heard = time.monotonic()
                waited = call.route.heard - asked > 0.001
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (_decode_line(line) for line in lines if line)
                if waited and self._gather:
                    time.sleep(self._gather)
                asked = time.monotonic()
            if time.monotonic() - call.began >= lifetime:
                self._cut_short = self._broken = False
        except msgspec.DecodeError as error:
            raise client.unreachable(error) from None
        except FAILURES as error:
            if call.overdue:
                client.router.abandon(call.route)
            elif not call.cancelled and time.monotonic() - call.began < 1:
                raise client.unreachable(error) from None
        finally:
            self._call = None
            call.close()
            reply.close()
            reply.release_conn()
