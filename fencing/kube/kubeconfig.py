"""Finds the cluster and a login for it. This is the only module that uses the `kubernetes` library."""

import copy
import math
import os
import socket
import time
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from fencing.errors import FencingError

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


class Access:
    """The API server's URL, how to verify it, the proxy on the way to it, and our credentials."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._config = _load(kubeconfig, context)
        self._last_login: tuple[float, dict[str, str]] = -math.inf, {}
        self.server: str = self._config.host.rstrip("/")
        self._url = _parse(self.server, "server", ("https", "http"), assumed="http")
        self.host_header = self._url.netloc or ""
        # The library rewrites its configuration whenever it is asked for a token, so connections use a copy.
        self._connections = copy.copy(self._config)
        self._connections.socket_options = _SOCKET_OPTIONS
        self._connections.connection_pool_maxsize = 48
        if self._config.proxy:
            self._use_proxy(_parse(self._config.proxy, "proxy", ("http", "https", "socks5", "socks5h"), assumed="http"))
        if not self._config.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def _use_proxy(self, url: urllib3.util.Url) -> None:
        if url.scheme == "socks5":
            url = url._replace(scheme="socks5h")  # As with kubectl, the proxy resolves the server's name.
        elif url.auth and url.scheme != "socks5h":
            self._connections.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth))
        self._connections.proxy = url.url

    @property
    def may_connect_directly(self) -> bool:
        """Whether another address may stand in for the server's. Only its certificate can show that it is the same."""
        proxied = type(self.pools()) is not urllib3.PoolManager
        return bool(self._url.scheme == "https" and self._config.verify_ssl and not self._url.path and not proxied)

    def pools(self) -> urllib3.PoolManager:
        """New connection pools. Whatever address they dial, they expect the certificate that the kubeconfig names."""
        settings = copy.copy(self._connections)
        if self._url.scheme == "https":
            settings.tls_server_name = settings.tls_server_name or (self._url.host or "").strip("[]")
        pools: urllib3.PoolManager = RESTClientObject(settings).pool_manager
        return pools

    def credentials(self) -> dict[str, str]:
        """Headers. They are kept for a second, because the library reloads its whole configuration to make them."""
        asked, headers = self._last_login
        if time.monotonic() - asked > 1.0:
            try:
                headers = {each["key"]: each["value"] for each in self._config.auth_settings().values()}
            except config.ConfigException as error:
                raise OSError(str(error)) from None
            self._last_login = time.monotonic(), headers
        return headers


def _parse(text: object, what: str, schemes: tuple[str, ...], assumed: str) -> urllib3.util.Url:
    """The error leaves the URL out, since it may hold a password."""
    try:
        url = urllib3.util.parse_url(str(text) if "://" in str(text) else f"{assumed}://{text}")
    except ValueError:
        url = urllib3.util.Url()
    if not url.host or url.scheme not in schemes:
        starts = ", ".join(f"{scheme}://" for scheme in schemes)
        raise FencingError(f"the cluster's {what} is not a URL that starts with one of {starts}. Check the kubeconfig")
    return url


def _load(kubeconfig: str | None, context: str | None) -> Any:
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
