"""Redfish on a TCP socket: aiohttp speaks HTTP, and this adds the faults of the wire."""

import asyncio
import contextlib
import logging
import socket

import msgspec
from aiohttp import http, web
from aiohttp.http_exceptions import BadHttpMethod

from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.mockup import Mockup
from fencing_simulator.bmc.redfish.handlers import Refusal, Reply, Request
from fencing_simulator.bmc.redfish.service import RedfishService, is_part_of_login
from fencing_simulator.bmc.tls import Certificate

MAX_BODY = 64 * 1024

# aiohttp logs a traceback for each malformed request, and may quote a login in it.
_discarded_log = logging.Logger("http", logging.CRITICAL)


class RedfishServer:
    def __init__(self, device: Device, listener: socket.socket, tls: Certificate | None, mockup: Mockup | None) -> None:
        self._device = device
        self._socket = listener
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        self._service = RedfishService(device, mockup)
        self._http = web.Server(self._handle, handler_cancellation=True)
        device.on_restart.append(self._drop_connections)

    async def start(self) -> None:
        self._loop.add_reader(self._socket, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        self._drop_connections()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            opening = self._loop.create_task(self._open(self._socket.accept()[0]))
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)

    async def _open(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if not self._device.silent:
                context = self._tls and (self._tls.old_context if self._device.faults.old_tls else self._tls.context)
                await self._loop.connect_accepted_socket(self._new_connection, client, ssl=context)
                return
            # Not even the TLS handshake is answered.
            transport, _ = await self._loop.connect_accepted_socket(asyncio.Protocol, client)
            with contextlib.closing(transport):
                while self._device.silent and not transport.is_closing():
                    await asyncio.sleep(0.2)

    def _new_connection(self) -> web.RequestHandler:
        log = _discarded_log
        return _Connection(self._http, loop=self._loop, access_log=log, logger=log, auto_decompress=False)

    def _drop_connections(self) -> None:
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        device, path = self._device, request.path.rstrip("/")
        if not device.hears_request():
            await device.wait_while_silent()
            return _hang_up(request)
        reply = await self._answer(request, path)
        await device.delay_reply(is_part_of_login(path))
        response = _hang_up(request) if device.loses_packet() else _response(reply)
        if reply.restart_bmc:
            with contextlib.suppress(ConnectionError):
                response.force_close()
                await response.prepare(request)
                await response.write_eof()
            device.restart(0)
        return response

    async def _answer(self, request: web.BaseRequest, path: str) -> Reply:
        body = b""
        try:
            while len(body) <= MAX_BODY and (chunk := await request.content.read(MAX_BODY)):
                body += chunk
        except (http.HttpProcessingError, web.RequestPayloadError):
            return Refusal(400, "GeneralError", "The request's body is malformed.").reply
        if len(body) > MAX_BODY:
            return Refusal(413, "GeneralError", f"A request's body may have {MAX_BODY} bytes at most.").reply
        method = "GET" if request.method == "HEAD" else request.method
        return await self._service.answer(Request(method, path, request.query_string, request.headers, body))


class _Connection(web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """aiohttp answers an unknown method with 400, and Redfish asks for 501."""
        return super().handle_error(request, 501 if isinstance(exc, BadHttpMethod) else status, exc, message)


def _response(reply: Reply) -> web.Response:
    headers = {"OData-Version": "4.0", "Server": "fencing-simulator", "Cache-Control": "no-cache", **reply.headers}
    if reply.document is None:
        return web.Response(status=reply.status, headers=headers)
    if isinstance(reply.document, bytes):
        return web.Response(status=reply.status, headers=headers, body=reply.document, content_type="application/xml")
    body = msgspec.json.encode(reply.document)
    return web.Response(status=reply.status, headers=headers, body=body, content_type="application/json")


def _hang_up(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response(status=503)
