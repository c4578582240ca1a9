"""The agent's three requests to the API server, on one kept-alive connection: read, create and patch its Lease."""

import http.client
import socket

import msgspec

from fencing import __version__
from fencing.agent.effects import Outcome, Read, Trouble, Write
from fencing.agent.login import Login
from fencing.api import agent_lease, keys
from fencing.api.objects import Lease

_MAX_REPLY = 2_000_000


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
        while True:
            reused = self._connection is not None and self._connection.sock is not None
            connection = self._connection if self._connection and reused else self._connect(timeout)
            try:
                connection.sock.settimeout(timeout)
                connection.request(method, path, body, headers)
                reply = connection.getresponse()
                content = reply.read(_MAX_REPLY)
            except OSError as error:
                # The server may have closed an idle connection. Every request of ours is safe to repeat.
                if reused and not isinstance(error, TimeoutError):
                    self._close()
                    continue
                raise
            if not reply.isclosed() or reply.status >= 500:
                self._close()  # behind a balancer, the next connection may reach a server that works
            return reply.status, content

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        login = self._login
        connection = self._connection = http.client.HTTPConnection(login.host, login.port)
        connection.sock = socket.create_connection((login.host, login.port), timeout)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if login.tls:
            connection.sock = login.tls.wrap_socket(connection.sock, server_hostname=login.server_name)
        return connection

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
