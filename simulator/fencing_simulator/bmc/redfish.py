"""Redfish on a TCP socket: aiohttp speaks HTTP, and this adds the faults of the wire."""

import asyncio
import contextlib
import logging
import socket

import msgspec
from aiohttp import http, web

from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.redfish_service import RedfishService, Reply, Request, failure, is_part_of_login
from fencing_simulator.bmc.tls import Certificate

MAX_BODY = 64 * 1024

# aiohttp logs a traceback for each malformed request, and may quote a login in it.
_discarded_log = logging.Logger("http", logging.CRITICAL)


class RedfishServer:
    def __init__(self, device: Device, listener: socket.socket, tls: Certificate | None) -> None:
        self._device = device
        self._socket = listener
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        self._service = RedfishService(device)
        self._http = web.Server(
            self._handle, handler_cancellation=True, access_log=None, logger=_discarded_log, auto_decompress=False
        )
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
                await self._loop.connect_accepted_socket(self._http, client, ssl=context)
                return
            # Not even the TLS handshake is answered.
            transport, _ = await self._loop.connect_accepted_socket(asyncio.Protocol, client)
            with contextlib.closing(transport):
                while self._device.silent and not transport.is_closing():
                    await asyncio.sleep(0.2)

    def _drop_connections(self) -> None:
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        device = self._device
        if not device.hears_request():
            await device.wait_while_silent()
            return _hang_up(request)
        reply = await self._answer(request)
        await device.delay_reply(is_part_of_login(request.path.rstrip("/")))
        if device.loses_packet():
            return _hang_up(request)
        headers = {"OData-Version": "4.0", "Server": "fencing-simulator", **reply.headers}
        if reply.document is None:
            return web.Response(status=reply.status, headers=headers)
        body = msgspec.json.encode(reply.document)
        return web.Response(status=reply.status, headers=headers, body=body, content_type="application/json")

    async def _answer(self, request: web.BaseRequest) -> Reply:
        body = b""
        try:
            while len(body) <= MAX_BODY and (chunk := await request.content.read(MAX_BODY)):
                body += chunk
        except (http.HttpProcessingError, web.RequestPayloadError):
            return failure(400, "GeneralError", "The request's body is malformed.")
        if len(body) > MAX_BODY:
            return failure(413, "GeneralError", f"A request's body may have {MAX_BODY} bytes at most.")
        method = "GET" if request.method == "HEAD" else request.method
        path = request.path.rstrip("/")
        return await self._service.answer(Request(method, path, request.query.get("page"), request.headers, body))


def _hang_up(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response(status=503)
