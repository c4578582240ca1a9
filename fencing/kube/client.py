"""Requests to the API server.

Replies are decoded straight into our small types, which is what keeps 5,000 Nodes cheap. `kubeconfig.py` finds the
cluster, `failover.py` picks an API server that works, and `transport.py` gives each request its deadline.
"""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from fencing.api.objects import Meta, Namespace, Object
from fencing.errors import FencingError
from fencing.kube.errors import ApiError, NotInstalled, from_reply
from fencing.kube.failover import HEADERS, Router
from fencing.kube.kubeconfig import Access
from fencing.kube.transport import FAILURES, Call, Request

T = TypeVar("T", bound=Object)
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
APPLY = "application/apply-patch+yaml"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
PAGE = 100
_INSIST_EVERY = 0.75
log = logging.getLogger(__name__)


class _PageMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _PageMeta
    items: list[msgspec.Raw] | None = None


class _Named(msgspec.Struct):
    metadata: Meta


def path_of(kind: type[Object], key: str = "", *, namespace: str = "") -> str:
    """The path of one object, by its `NAME` or `NAMESPACE/NAME`, or of a collection."""
    about, name = kind.KIND, key
    if about.namespaced and key:
        namespace, _, name = key.partition("/")
    parts = ["api" if about.api_version == "v1" else "apis", about.api_version]
    if namespace:
        parts += ["namespaces", _segment(namespace)]
    return "/" + "/".join([*parts, about.plural, *([_segment(name)] if key else [])])


def _segment(name: str) -> str:
    if name in ("", ".", ".."):
        raise FencingError(f"{name!r} is not the name of a Kubernetes object")
    return quote(name, safe="")


def to_json(obj: Object) -> dict[str, Any]:
    return {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}


def decode(kind: type[T], raw: bytes | msgspec.Raw) -> T | None:
    """The object, or None with a log line if it is malformed: one bad object never stops the rest."""
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        name = msgspec.json.decode(raw, type=_Named).metadata.name
        log.error("%s %s is malformed and is ignored: %s", kind.KIND.name, name, error)
        return None


class Client:
    """Safe to share between threads. It repeats a write only if told to: only the caller knows whether that is safe.

    `timeout` covers a whole request. A `direct` client talks to one API server at that server's own address, where it
    can, and so notices sooner that the server has failed.
    """

    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, timeout: float = 15.0, *, direct: bool = False
    ) -> None:
        access = Access(kubeconfig, context)
        self.router = Router(access, direct)
        self.timeout = timeout
        self.server = access.server
        self.restores = 0  # how often our watches have found that etcd was restored from a snapshot
        self._lock = threading.Lock()

    def close(self) -> None:
        self.router.route.pools.clear()

    def reconnect(self) -> None:
        """Drop every connection, and go to another API server if we know one. Watches resume where they were."""
        self.router.abandon(self.router.route)

    def note_restore(self, known: int) -> None:
        """Make every watch list again. Watches that notice the same restore pass the same count, so it counts once."""
        with self._lock:
            if self.restores != known:
                return
            self.restores += 1
        log.warning("The API server's resource versions went back, as after a restore of etcd. Listing all again.")
        self.router.restart_watches()

    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: float | None = None,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """With `stream` the body is left unread, and `timeout` then applies to each read of it."""
        headers = {**HEADERS, "Accept": accept, "Content-Type": content_type}
        encoded = None if body is None else msgspec.json.encode(body)
        stream_for = (timeout or self.timeout) if stream else 0.0
        reply, call = self._send(Request(method, _target(path, query), headers, encoded, stream_for), timeout)
        call.close()
        return reply

    def stream(self, path: str, query: Mapping[str, str], seconds: float) -> tuple[urllib3.BaseHTTPResponse, Call]:
        """A reply whose body may go on for `seconds`, and its call. The caller closes both."""
        return self._send(Request("GET", _target(path, query), HEADERS, stream_for=seconds), None)

    def _send(self, request: Request, timeout: float | None) -> tuple[urllib3.BaseHTTPResponse, Call]:
        try:
            reply, call = self.router.send(request, timeout or self.timeout)
        except FAILURES as error:
            raise self.unreachable(error) from None
        if reply.status < 300:
            return reply, call
        call.close()
        try:
            status = msgspec.json.decode(reply.data)
        except msgspec.DecodeError:
            status = None
        raise from_reply(reply.status, request.target, status, reply.headers.get("Retry-After", ""))

    def unreachable(self, error: Exception) -> ApiError:
        cause = error.__cause__ or error
        said = cause.strerror if isinstance(cause, OSError) and cause.strerror else str(cause)
        return ApiError(0, f"no answer from the API server at {self.server} ({said}). Check --kubeconfig and --context")

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Any request, as plain JSON. It takes the options of `open`."""
        return msgspec.json.decode(self.open(method, path, body, **options).data)

    def typed(self, kind: type[T], method: str, path: str, body: Any = None, **options: Any) -> T:
        try:
            return msgspec.json.decode(self.open(method, path, body, **options).data, type=kind)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"the reply for {path} is not a {kind.KIND.name}: {error}") from None

    def get(self, kind: type[T], key: str, **options: Any) -> T | None:
        """A consistent read, or None if there is no such object."""
        try:
            return self.typed(kind, "GET", path_of(kind, key), **options)
        except ApiError as error:
            if error.status == 404 and not isinstance(error, NotInstalled):
                return None
            raise

    def pages(
        self, kind: type[T], *, namespace: str = "", fields: str = "", labels: str = "", version: str = ""
    ) -> Iterator[tuple[list[T], str]]:
        """A list, a page at a time, each with its resourceVersion. It is consistent, unless `version` is "0"."""
        query = {"limit": str(PAGE), "fieldSelector": fields, "labelSelector": labels, "resourceVersion": version}
        while True:
            page = self._page(self.open("GET", path_of(kind, namespace=namespace), query=query).data)
            yield [obj for raw in page.items or () if (obj := decode(kind, raw))], page.metadata.resource_version
            if not page.metadata.next_page:
                return
            query |= {"continue": page.metadata.next_page, "resourceVersion": ""}

    def current_version(self, kind: type[Object], namespace: str = "", fields: str = "") -> int:
        """The resourceVersion that a consistent list would have now."""
        query = {"limit": "1", "fieldSelector": fields}
        data = self.open("GET", path_of(kind, namespace=namespace), query=query).data
        return int(self._page(data).metadata.resource_version or 0)

    def _page(self, data: bytes) -> _Page:
        try:
            return msgspec.json.decode(data, type=_Page)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"{self.server} did not answer as an API server does: {error}") from None

    def list(self, kind: type[T], **scope: str) -> list[T]:
        """Takes `namespace`, `fields` and `labels`."""
        return [obj for page, _ in self.pages(kind, **scope) for obj in page]

    def create(self, obj: T, **options: Any) -> T:
        """Makes the object's namespace too, if that is missing and we may."""
        path = path_of(type(obj), namespace=obj.metadata.namespace)
        try:
            return self.typed(type(obj), "POST", path, to_json(obj), **options)
        except ApiError as error:
            if error.status != 404 or error.details.get("kind") != "namespaces":
                raise
        with contextlib.suppress(ApiError):
            self.create(Namespace(Meta(obj.metadata.namespace)), **options)
        return self.typed(type(obj), "POST", path, to_json(obj), **options)

    def update(self, obj: T, subresource: str = "", **options: Any) -> T:
        """Compare-and-swap of a whole object. Only for Leases and our own kinds, whose every field we know."""
        path = path_of(type(obj), obj.key) + (f"/{subresource}" if subresource else "")
        return self.typed(type(obj), "PUT", path, to_json(obj), **options)

    def update_insistently(self, obj: T, timeout: float) -> T:
        """As `update`, but it is sent again while the earlier attempts still wait. At most one of them can be stored.

        A write that etcd's leader takes just before it dies is lost, and the API server says so only after 7 s.
        """
        deadline = time.monotonic() + timeout
        outcomes: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

        def attempt(timeout: float) -> None:
            try:
                outcomes.put(self.update(obj, timeout=timeout))
            except Exception as error:
                outcomes.put(error)

        waiting, failure = 0, None
        while True:
            if not failure and (not waiting or deadline - time.monotonic() > _INSIST_EVERY / 2):
                waiting += 1
                threading.Thread(target=attempt, args=[deadline - time.monotonic()], daemon=True).start()
            with contextlib.suppress(queue.Empty):
                outcome = outcomes.get(timeout=_INSIST_EVERY)
                if not isinstance(outcome, Exception):
                    return outcome
                # A conflict may be with an earlier attempt, whose answer is then still to come.
                waiting, failure = waiting - 1, failure or outcome
                if not waiting:
                    raise failure

    def patch(self, kind: type[T], key: str, patch: Any, subresource: str = "", content_type: str = MERGE) -> T:
        path = path_of(kind, key) + (f"/{subresource}" if subresource else "")
        return self.typed(kind, "PATCH", path, patch, content_type=content_type)

    def delete(self, obj: Object, grace: int | None = None) -> bool:
        """Deletes by UID, so never a later object of the same name. False if it was gone already."""
        options: dict[str, Any] = {"preconditions": {"uid": obj.uid}}
        if grace is not None:
            options["gracePeriodSeconds"] = grace
        try:
            self.open("DELETE", path_of(type(obj), obj.key), options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True


def _target(path: str, query: Mapping[str, str] | None) -> str:
    return f"{path}?{urlencode(query)}" if query else path
