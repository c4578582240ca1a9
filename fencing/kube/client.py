"""Requests to the API server.

The `kubernetes` library finds the cluster, logs in and keeps the connections. Replies skip its generated models and are
decoded straight into our small types, which is what keeps 5,000 Nodes cheap.
"""

import contextlib
import logging
import math
import os
import socket
import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from fencing import __version__
from fencing.api.objects import Meta, Namespace, Object
from fencing.errors import FencingError
from fencing.kube.errors import ApiError, NotInstalled, from_reply

T = TypeVar("T", bound=Object)
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
APPLY = "application/apply-patch+yaml"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
PAGE = 100
log = logging.getLogger(__name__)

# A watch whose server has vanished must end within seconds, not after the kernel's two hours.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in (("TCP_KEEPIDLE", 2), ("TCP_KEEPINTVL", 1), ("TCP_KEEPCNT", 3), ("TCP_USER_TIMEOUT", 5000))
        if hasattr(socket, name)
    ),
]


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
    """Safe to share between threads. It never retries: only the caller knows whether that is safe."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None, timeout: float = 15.0) -> None:
        self._config = _load_config(kubeconfig, context)
        self._config.socket_options = _SOCKET_OPTIONS
        self._config.connection_pool_maxsize = 48
        self._pool: urllib3.PoolManager = RESTClientObject(self._config).pool_manager
        self._last_login: tuple[float, dict[str, str]] = -math.inf, {}
        self.timeout = timeout
        self.server: str = self._config.host.rstrip("/")
        if not self._config.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def close(self) -> None:
        self._pool.clear()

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
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": f"fencing/{__version__}"}
        wait = timeout or self.timeout
        try:
            headers |= self._login()
            reply = self._pool.urlopen(
                method,
                self.server + path + (f"?{urlencode(query)}" if query else ""),
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(wait, 5.0), read=wait),
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
            if reply.status < 300:
                return reply
            data = reply.data
        except (urllib3.exceptions.HTTPError, OSError, config.ConfigException) as error:
            raise self.unreachable(error) from None
        try:
            status = msgspec.json.decode(data)
        except msgspec.DecodeError:
            status = None
        raise from_reply(reply.status, path, status, reply.headers.get("Retry-After", ""))

    def _login(self) -> dict[str, str]:
        """The library reloads its whole configuration each time that it is asked, which a release would feel."""
        asked, headers = self._last_login
        if time.monotonic() - asked > 1.0:
            headers = {setting["key"]: setting["value"] for setting in self._config.auth_settings().values()}
            self._last_login = time.monotonic(), headers
        return headers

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
            data = self.open("GET", path_of(kind, namespace=namespace), query=query).data
            try:
                page = msgspec.json.decode(data, type=_Page)
            except msgspec.DecodeError as error:
                raise ApiError(0, f"{self.server} did not answer as an API server does: {error}") from None
            yield [obj for raw in page.items or () if (obj := decode(kind, raw))], page.metadata.resource_version
            if not page.metadata.next_page:
                return
            query |= {"continue": page.metadata.next_page, "resourceVersion": ""}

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


def _load_config(kubeconfig: str | None, context: str | None) -> Any:
    settings = Configuration()
    path = kubeconfig or os.environ.get("KUBECONFIG")
    default = os.path.expanduser("~/.kube/config")
    try:
        if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ and not os.path.exists(default):
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(path or default, context, settings, persist_config=False)
    except Exception as error:  # The loader lets YAML, type and file errors through, and YAML's quote the file.
        cause = str(error) if isinstance(error, config.ConfigException | OSError) else "it is malformed"
        raise FencingError(
            f"cannot use the kubeconfig {path or default}: {' '.join(cause.split()).rstrip('.')}. "
            "Set KUBECONFIG, or pass --kubeconfig"
        ) from None
    return settings
