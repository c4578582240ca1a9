"""List, then watch, for ever: with bookmarks, relisting when the server has forgotten our place, and back-off."""

import contextlib
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping

import msgspec
import urllib3

from fencing.api.changes import Bookmark, Broken, Change, Gone, Listed, Scope, Seen
from fencing.api.objects import Meta, Object, Pod
from fencing.kube.client import Client, decode, path_of
from fencing.kube.errors import ApiError, from_reply

LONGEST_BACKOFF = 2.0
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
        self._reply: urllib3.BaseHTTPResponse | None = None
        self._version = 0
        self._listed = False
        threading.Thread(target=self._run, name=f"watch-{scope.kind.KIND.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if reply := self._reply:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                reply.shutdown()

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
                # 504 is "too large resource version": the server is behind our place, as after a restore.
                if error.status in (410, 504):
                    self._version = 0
                if error.status != 410:
                    self._deliver(Broken(self._scope, str(error)))
                    if not failures:
                        log.warning("cannot watch %s: %s", self._scope.kind.KIND.plural, error)
                pause = error.retry_after
            failures = failures + 1 if time.monotonic() - began < 1 else 0
            if failures or pause:
                backoff = min(0.05 * 2 ** min(failures, 10), LONGEST_BACKOFF)
                self._stopped.wait(max(pause, backoff * random.uniform(0.5, 1)))

    def _changes(self) -> Iterator[Change]:
        scope = self._scope
        if not self._version:
            # To find one node's pods, a consistent list may read every pod in etcd. The server's cache has an index.
            # It may be behind, as any watch may. A later list is consistent, so that we never go back in time.
            listed = list_scope(self._client, scope, self._known, cached=scope.kind is Pod and not self._listed)
            self._listed = True
            self._version = listed.version
            yield listed
            del listed
        for line in self._lines():
            if line.type == "ERROR":
                status = msgspec.json.decode(line.object)
                raise from_reply(status.get("code", 500), "", status, "")
            obj = None if line.type == "BOOKMARK" else decode(scope.kind, line.object)
            meta = obj.metadata if obj else msgspec.json.decode(line.object, type=_Marker).metadata
            self._version = int(meta.resource_version)
            if obj is None:
                yield Bookmark(scope, self._version)
            else:
                yield Gone(scope, obj) if line.type == "DELETED" else Seen(scope, obj)

    def _lines(self) -> Iterator[_Line]:
        scope, lifetime = self._scope, random.randint(240, 360)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(lifetime),
            "fieldSelector": scope.fields,
        }
        path = path_of(scope.kind, namespace=scope.namespace)
        reply = self._reply = self._client.open("GET", path, query=query, timeout=lifetime + 15, stream=True)
        rest = b""
        try:
            if self._stopped.is_set():
                return
            asked = time.monotonic()
            for chunk in reply.stream(None) if reply.chunked else iter(reply.read1, b""):
                waited = time.monotonic() - asked > 0.001
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (_decode_line(line) for line in lines if line)
                if waited and self._gather:
                    time.sleep(self._gather)
                asked = time.monotonic()
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            raise self._client.unreachable(error) from None
        finally:
            self._reply = None
            reply.close()
            reply.release_conn()
