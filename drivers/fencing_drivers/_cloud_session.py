"""A `requests` session that sends through `_http.request`. The clouds' libraries accept one as their transport.

requests still picks the proxy and the certificate authorities from the environment, as a cloud's users expect.
"""

import io
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPSConnection

from fencing_drivers import _http
from fencing_drivers.contract import Attempt

# They describe the reply as it was sent, and `_http.request` has decoded it.
_ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class Session(requests.Session):
    """Set `attempt` before each use."""

    attempt: Attempt

    def __init__(self) -> None:
        super().__init__()
        adapter = _Adapter(self)
        self.mount("http://", adapter)
        self.mount("https://", adapter)
        # With no `auth` of its own, requests would replace a driver's login with one from ~/.netrc.
        self.auth = lambda request: request

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None


class _GatedTlsConnection(_http.GatedConnection, HTTPSConnection):
    pass


class _Adapter(HTTPAdapter):
    def __init__(self, session: Session) -> None:
        super().__init__(pool_connections=2, pool_maxsize=1)
        self._session = session

    def send(self, request: requests.PreparedRequest, *args: Any, **settings: Any) -> requests.Response:
        url, verify, cert = request.url or "", settings.get("verify", True), settings.get("cert")
        pool: Any = self.get_connection_with_tls_context(request, verify, settings.get("proxies"), cert)
        self.cert_verify(pool, url, verify, cert)  # type: ignore[no-untyped-call]
        pool.ConnectionCls = _GatedTlsConnection if pool.scheme == "https" else _http.GatedConnection
        reply = _http.request(self._session.attempt, pool, request.method or "GET", url, request.headers, request.body)
        headers = {name: value for name, value in reply.headers.items() if name not in _ENCODING_HEADERS}
        raw = urllib3.HTTPResponse(io.BytesIO(reply.content), headers, reply.status_code, preload_content=False)
        return self.build_response(request, raw)
