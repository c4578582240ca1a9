"""Finds the cluster and a login for it: by `plain_login.py`, which is quick, or else by `library_login.py`."""

import math
import os
import socket
import time
from typing import Any, Protocol

import urllib3

from fencing.kube import plain_login
from fencing.kube.urls import parse_url

# These notice a machine that has vanished. They cannot notice a hung server, whose kernel goes on answering.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in (("TCP_KEEPIDLE", 2), ("TCP_KEEPINTVL", 1), ("TCP_KEEPCNT", 3), ("TCP_USER_TIMEOUT", 5000))
        if hasattr(socket, name)
    ),
]


class Login(Protocol):
    server: str
    verifies: bool
    tls_name: str

    def pools(self, **options: Any) -> urllib3.PoolManager:
        """Takes urllib3's `socket_options`, `maxsize` and `server_hostname`."""

    def headers(self) -> dict[str, str]: ...


class Access:
    """The API server's URL, how to verify it, the proxy on the way to it, and our credentials."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._login = _find_login(kubeconfig, context)
        self._last_headers: tuple[float, dict[str, str]] = -math.inf, {}
        self.server = self._login.server
        self._url = parse_url(self.server, "server", ("https", "http"))
        self.host_header = self._url.netloc or ""
        if not self._login.verifies:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    @property
    def may_connect_directly(self) -> bool:
        """Whether another address may stand in for the server's. Only its certificate can show that it is the same."""
        proxied = type(self.pools()) is not urllib3.PoolManager
        return bool(self._url.scheme == "https" and self._login.verifies and not self._url.path and not proxied)

    def pools(self) -> urllib3.PoolManager:
        """New connection pools. Whatever address they dial, they expect the certificate that the kubeconfig names."""
        host = (self._url.host or "").strip("[]") if self._url.scheme == "https" else None
        return self._login.pools(
            socket_options=_SOCKET_OPTIONS, maxsize=48, server_hostname=self._login.tls_name or host
        )

    def credentials(self) -> dict[str, str]:
        """Headers. They are kept for a second, because making them reads a file or reloads a whole configuration."""
        asked, headers = self._last_headers
        if time.monotonic() - asked > 1.0:
            headers = self._login.headers()
            self._last_headers = time.monotonic(), headers
        return headers


def _find_login(kubeconfig: str | None, context: str | None) -> Login:
    given, default = kubeconfig or os.environ.get("KUBECONFIG"), os.path.expanduser("~/.kube/config")
    in_pod = not given and not context and "KUBERNETES_SERVICE_HOST" in os.environ and not os.path.exists(default)
    if in_pod:
        login = plain_login.from_service_account()
    else:
        login, context = plain_login.from_kubeconfig(given or default, context)
    if login:
        return login
    from fencing.kube.library_login import LibraryLogin

    return LibraryLogin(given or default, context, in_pod=in_pod)
