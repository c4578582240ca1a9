"""The agent's three requests to the API server, on one kept-alive connection: read, create and patch its Lease.

Each is safe to repeat, since every write is a compare-and-swap. So when the connection hangs, we make a new one within
the request's time, and the Service or balancer leads it to another server sooner or later.
"""

import contextlib
import http.client
import socket
import threading
import time

import msgspec

from fencing import __version__
from fencing.agent.effects import Outcome, Read, Trouble, Write
from fencing.agent.login import Login
from fencing.api import agent_lease, keys
from fencing.api.objects import Lease
from fencing.kube import dialing

_MAX_REPLY = 2_000_000
_SHARE_FOR_OLD_CONNECTION = 1 / 3
_QUICK_FAILURES = 3


class _Details(msgspec.Struct):
    name: str = ""


class _Status(msgspec.Struct):
    reason: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class ApiServer:
    def __init__(self, login: Login, namespace: str, node: str) -> None:
        self._login = login
        self._node = node
        self._name = agent_lease.lease_name(node)
        self._leases = f"{login.prefix}/apis/{Lease.KIND.api_version}/namespaces/{namespace}/{Lease.KIND.plural}"
        self._connection: http.client.HTTPConnection | None = None

    def perform(self, request: Read | Write) -> tuple[Outcome, str]:
        """The outcome, and for the log what went wrong."""
        try:
            code, body = self._exchange(*self._describe(request), request.timeout)
            if code in (200, 201):
                lease = msgspec.json.decode(body, type=Lease)
                if lease.name != self._name or not lease.uid:
                    raise ValueError("the reply is not our Lease")
                return agent_lease.AgentLease.parse(lease), ""
        except (OSError, http.client.HTTPException, ValueError, RecursionError) as error:
            self._close()
            return Trouble.UNREACHABLE, f"no answer from {self._login.host}:{self._login.port}: {error}"
        try:
            status = msgspec.json.decode(body, type=_Status)
        except (ValueError, RecursionError):
            status = _Status()
        return self._classify(code, status), f"{code} {status.message[:300]}"

    def _classify(self, code: int, status: _Status) -> Trouble:
        if code == 404 and status.reason == "NotFound" and status.details.name == self._name:
            return Trouble.GONE
        if code in (401, 403, 404):
            return Trouble.REFUSED
        if code == 409:
            return Trouble.CONFLICT
        return Trouble.INVALID if code in (400, 413, 422, 429) else Trouble.UNREACHABLE

    def _describe(self, request: Read | Write) -> tuple[str, str, bytes | None]:
        if isinstance(request, Read):
            # With no resourceVersion the server answers from etcd's quorum, never from a cache that lags.
            return "GET", f"{self._leases}/{self._name}", None
        metadata = {"name": self._name, "annotations": {keys.AGENT_REPORT: agent_lease.encode(request.report)}}
        if request.uid:
            patch = {"metadata": metadata | {"uid": request.uid, "resourceVersion": request.resource_version}}
            return "PATCH", f"{self._leases}/{self._name}", msgspec.json.encode(patch)
        kind = {"apiVersion": Lease.KIND.api_version, "kind": Lease.KIND.name}
        lease = {**kind, "metadata": metadata, "spec": {"holderIdentity": self._node}}
        return "POST", self._leases, msgspec.json.encode(lease)

    def _exchange(self, method: str, path: str, body: bytes | None, timeout: float) -> tuple[int, bytes]:
        headers = {"Accept": "application/json", "User-Agent": f"fencing-agent/{__version__}"}
        if body:
            headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        if token := self._login.token():
            headers["Authorization"] = f"Bearer {token}"
        deadline = time.monotonic() + timeout
        if self._connection:
            # The server may have hung, or closed the connection while it was idle.
            with contextlib.suppress(OSError, http.client.HTTPException):
                status, content = self._ask(method, path, body, headers, timeout * _SHARE_FOR_OLD_CONNECTION)
                if status < 500:
                    return status, content
        self._connect(deadline)
        return self._ask(method, path, body, headers, deadline - time.monotonic())

    def _ask(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[int, bytes]:
        connection = self._connection
        assert connection
        # A socket's own time-out starts again with each byte, so it would never end a reply that trickles in.
        alarm = threading.Timer(timeout, dialing.interrupt, [connection.sock])
        alarm.daemon = True
        began = time.monotonic()
        alarm.start()
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            content = reply.read(_MAX_REPLY)
        finally:
            alarm.cancel()
            if time.monotonic() - began >= timeout:
                raise TimeoutError("timed out")
        if not reply.isclosed() or reply.will_close or reply.status >= 500:
            self._close()  # behind a balancer, the next connection may reach a server that works
        return reply.status, content

    def _connect(self, deadline: float) -> None:
        self._close()
        login = self._login
        login.reload_certificates()
        quick_failures = 0
        for limit in dialing.connect_timeouts():
            began = time.monotonic()
            if began >= deadline:
                break
            try:
                link = socket.create_connection((login.host, login.port), min(limit, deadline - began))
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if login.tls:
                    link = login.tls.wrap_socket(link, server_hostname=login.server_name)
            except OSError as error:
                quick_failures += not isinstance(error, TimeoutError)
                if quick_failures == _QUICK_FAILURES:
                    raise
                continue
            link.settimeout(None)
            self._connection = http.client.HTTPConnection(login.host, login.port)
            self._connection.sock = link
            return
        raise TimeoutError("timed out")

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
