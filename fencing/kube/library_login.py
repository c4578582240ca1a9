"""Every other way into a cluster, such as an exec plug-in or a proxy. Only this uses the `kubernetes` library."""

import copy
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from fencing.errors import FencingError
from fencing.kube.urls import parse_url


class LibraryLogin:
    def __init__(self, paths: str, context: str | None, *, in_pod: bool = False) -> None:
        self._config = _load(paths, context, in_pod)
        self.server: str = self._config.host.rstrip("/")
        self.verifies = bool(self._config.verify_ssl)
        self.tls_name: str = self._config.tls_server_name or ""
        # The library rewrites its configuration whenever it is asked for a token, so connections use a copy.
        self._connections = copy.copy(self._config)
        if self._config.proxy:
            self._use_proxy(parse_url(self._config.proxy, "proxy", ("http", "https", "socks5", "socks5h")))

    def _use_proxy(self, url: urllib3.util.Url) -> None:
        if url.scheme == "socks5":
            url = url._replace(scheme="socks5h")  # As with kubectl, the proxy resolves the server's name.
        elif url.auth and url.scheme != "socks5h":
            self._connections.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth))
        self._connections.proxy = url.url

    def pools(self, **options: Any) -> urllib3.PoolManager:
        settings = copy.copy(self._connections)
        settings.socket_options, settings.connection_pool_maxsize = options["socket_options"], options["maxsize"]
        settings.tls_server_name = options["server_hostname"]
        pools: urllib3.PoolManager = RESTClientObject(settings).pool_manager
        return pools

    def headers(self) -> dict[str, str]:
        try:
            return {each["key"]: each["value"] for each in self._config.auth_settings().values()}
        except config.ConfigException as error:
            raise OSError(str(error)) from None


def _load(paths: str, context: str | None, in_pod: bool) -> Any:
    settings = Configuration()
    try:
        if in_pod:
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(paths, context, settings, persist_config=False)
    except Exception as error:  # The loader lets YAML, type and file errors through, and YAML's quote the file.
        cause = str(error) if isinstance(error, config.ConfigException | OSError) else "it is malformed"
        raise FencingError(
            f"cannot use the kubeconfig {paths}: {' '.join(cause.split()).rstrip('.')}. "
            "Set KUBECONFIG, or pass --kubeconfig"
        ) from None
    return settings
