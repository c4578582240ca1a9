"""The least that a client can be: the standard library's HTTP, a kept connection for each thread, and no models."""

import http.client
import ssl
import threading
from typing import Any

import msgspec

from fencing.errors import FencingError
from fencing_simulator.lab import ControlPlane


class Bare:
    def __init__(self, plane: ControlPlane, token: str = "") -> None:
        self._port, self._login = plane.port, f"Bearer {token or plane.admin_token}"
        self._context = ssl.create_default_context(cafile=plane.ca_file)
        self._own = threading.local()

    def send(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> bytes:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPSConnection(
                "127.0.0.1", self._port, timeout=60, context=self._context
            )
        connection: http.client.HTTPSConnection = self._own.connection
        headers = {"Authorization": self._login, "Content-Type": content_type}
        try:
            connection.request(method, path, None if body is None else msgspec.json.encode(body), headers)
            reply = connection.getresponse()
            data = reply.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise FencingError(f"{method} {path} got no answer: {error}") from None
        if reply.status >= 300:
            raise FencingError(f"{method} {path} failed with {reply.status}: {data.decode().strip()}")
        return data

    def json(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        return msgspec.json.decode(self.send(method, path, body, content_type))
