"""HTTP requests that have a deadline, and that another thread can cancel.

urllib3 has neither: its time-outs apply to each read, so a reply that trickles in never ends. This module is the only
one that reaches into urllib3's connections. `failover.py` decides which `Route` a request takes.
"""

import functools
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from fencing.kube import dialing
from fencing.kube.kubeconfig import Access

FAILURES = (urllib3.exceptions.HTTPError, OSError)
_DEADLINE_CHECKS_APART = 1.0  # Sockets time out by themselves, so these only end trickles and watches.


class Request(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes | None = None
    stream_for: float = 0.0
    """For a watch: how long its body may go on once the headers have come."""


class Call:
    """One attempt at a request. It is cancelled at its deadline, unless it is closed first."""

    def __init__(self, route: "Route", request: Request, deadline: float) -> None:
        self.route, self.request, self.deadline = route, request, deadline
        self.began = time.monotonic()
        self.sent = False  # whether the server may have received it
        self.streaming = False
        self.cancelled = False
        self._socket: Any = None
        self._connection: _Connection | None = None
        _open_calls.add(self)

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    def send(self, connect_timeout: float) -> urllib3.BaseHTTPResponse:
        """The reply, with its whole body unless it is a stream that has started well."""
        route, request = self.route, self.request
        left = max(self.deadline - time.monotonic(), 0.001)
        _this_thread.call = self
        reply = route.pools.urlopen(
            request.method,
            route.url + request.target,
            body=request.body,
            headers={**request.headers, **route.headers, **route.access.credentials()},
            timeout=urllib3.Timeout(connect=min(left, connect_timeout), read=max(left, request.stream_for)),
            retries=False,
            redirect=False,
            preload_content=not request.stream_for,
        )
        if reply.status < 500:
            route.heard = time.monotonic()
        if request.stream_for and reply.status < 300:
            self.deadline, self.streaming = time.monotonic() + request.stream_for, True
        elif request.stream_for:
            reply.read(cache_content=True)
        if self.cancelled and not self.streaming and reply.length_remaining is None and not reply.chunked:
            raise TimeoutError("the reply was cut short")  # Nothing else shows that such a body is incomplete.
        return reply

    def cancel(self) -> None:
        with _ownership:
            self.cancelled = True
            # A connection that has gone back to the pool may be carrying another call by now.
            if self._connection and self._connection.call is self:
                dialing.interrupt(self._socket)

    def close(self) -> None:
        _open_calls.discard(self)
        # urllib3 closes a pool's connections once nothing refers to the pool, which this call does through its route.
        with _ownership:
            if self._connection and self._connection.call is self:
                self._connection.call = None
            self._connection = self._socket = None
        if getattr(_this_thread, "call", None) is self:
            del _this_thread.call

    def use(self, connection: "_Connection") -> None:
        with _ownership:
            if self.cancelled:
                raise TimeoutError("the request was cancelled")
            # Behind an HTTPS proxy there is one TLS layer inside another, and the outer one has the socket.
            self._socket = getattr(connection.sock, "socket", connection.sock)
            self._connection, connection.call, self.sent = connection, self, True


class Route:
    """A pool of connections to the kubeconfig's server or, if there is an `address`, to that one API server."""

    def __init__(self, access: Access, address: str = "") -> None:
        self.access, self.address = access, address
        self.url = f"https://{address}" if address else access.server
        self.headers = {"Host": access.host_header} if address else {}
        self.heard = time.monotonic()  # when it last carried an answer or an event
        self.abandoned = threading.Event()
        self.pools = access.pools()
        classes = self.pools.pool_classes_by_scheme
        self.pools.pool_classes_by_scheme = {scheme: _cancellable(pool) for scheme, pool in classes.items()}


class _Connection(HTTPConnection):
    call: Call | None = None

    def connect(self) -> None:
        if isinstance(self, HTTPSConnection):
            # urllib3 loads the CA's file into each new context, so a CA that has been rotated is picked up.
            verify = ssl.VerifyMode(urllib3.util.resolve_cert_reqs(self.cert_reqs))
            self.ssl_context = urllib3.util.create_urllib3_context(cert_reqs=verify)
            dialing.verify_as_kubectl_does(self.ssl_context)
            if verify and not self.ca_certs:
                self.ssl_context.load_default_certs()
        super().connect()

    def request(self, *args: Any, **options: Any) -> None:
        call: Call = _this_thread.call
        if self.sock is None:
            self.connect()
        call.use(self)
        self.timeout = max(call.deadline - time.monotonic(), 0.001)
        super().request(*args, **options)


@functools.cache
def _cancellable(pool: Any) -> Any:
    """A subclass of one of urllib3's pools (plain, TLS or SOCKS) whose connections are `_Connection`s."""
    connection = type(pool.ConnectionCls.__name__, (_Connection, pool.ConnectionCls), {})
    return type(pool.__name__, (pool,), {"ConnectionCls": connection})


class _OpenCalls:
    """Every open call of this process, and the thread that cancels the overdue ones."""

    def __init__(self) -> None:
        self._calls: set[Call] = set()
        self._lock = threading.Lock()
        self._enforcing = False

    def add(self, call: Call) -> None:
        with self._lock:
            self._calls.add(call)
            if not self._enforcing:
                self._enforcing = True
                threading.Thread(target=self._enforce, name="api-deadlines", daemon=True).start()

    def discard(self, call: Call) -> None:
        with self._lock:
            self._calls.discard(call)

    def of(self, access: Access) -> list[Call]:
        with self._lock:
            return [call for call in self._calls if call.route.access is access]

    def _enforce(self) -> None:
        while True:
            time.sleep(_DEADLINE_CHECKS_APART)
            with self._lock:
                if not self._calls:
                    self._enforcing = False
                    return
                overdue = [call for call in self._calls if call.overdue]
            for call in overdue:
                call.cancel()


_ownership = threading.Lock()  # guards which call is using which connection
_this_thread = threading.local()
_open_calls = _OpenCalls()
open_calls = _open_calls.of
