"""IPMI over LAN on a UDP socket: takes each packet to the login or to a command, and loses or delays it on request."""

import asyncio
import contextlib
import socket
from typing import Any

from fencing_simulator.bmc import rmcp
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.ipmi import commands
from fencing_simulator.bmc.ipmi.login import Logins

_MAX_PACKET = 1024
_MAX_WAITING_REPLIES = 256


class IpmiServer:
    def __init__(self, device: Device, listener: socket.socket) -> None:
        self._device = device
        self._socket = listener
        self._logins = Logins(device)
        self._replies: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def _receive(self) -> None:
        try:
            raw, peer = self._socket.recvfrom(_MAX_PACKET)
        except OSError:
            return
        if len(self._replies) >= _MAX_WAITING_REPLIES or not self._device.hears_request():
            return
        task = asyncio.create_task(self._reply(raw, peer))
        self._replies.add(task)
        task.add_done_callback(self._replies.discard)

    async def _reply(self, raw: bytes, peer: Any) -> None:
        with contextlib.suppress(rmcp.Malformed, OSError):
            pong = rmcp.pong(raw)
            reply, part_of_login = (pong, True) if pong else await self._answer(rmcp.Packet.parse(raw))
            await self._device.delay_reply(part_of_login)
            if not self._device.loses_packet():
                self._socket.sendto(reply, peer)

    async def _answer(self, packet: rmcp.Packet) -> tuple[bytes, bool]:
        """The reply, and whether it is part of logging in or out."""
        if packet.kind != rmcp.MESSAGE:
            return packet.answer(self._logins.answer(packet.kind, packet.payload)), True
        if not packet.session:
            message = rmcp.Message.parse(packet.payload)
            result = commands.before_login(self._device, message)
            if result is None:
                raise rmcp.Malformed("needs a session")
            return packet.answer(message.answer(result)), True
        session = self._logins.sessions.get(packet.session)
        if session is None:
            raise rmcp.Malformed("no such session")
        message = rmcp.Message.parse(session.keys.unseal(packet))
        self._logins.sessions.touch(session.id)
        result = await commands.in_session(self._device, self._logins, session, message)
        session.sent += 1
        reply = session.keys.seal(session.client_id, session.sent, message.answer(result))
        return reply, message.name in commands.SESSION_COMMANDS
