"""The SSH power console on a TCP socket. paramiko takes a thread for each connection, and none while there is none."""

import asyncio
import contextlib
import logging
import math
import socket
import threading
from collections.abc import Callable, Coroutine
from typing import Any, cast

import paramiko
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, OPEN_SUCCEEDED
from paramiko.packet import Packetizer

from fencing_simulator.bmc import console
from fencing_simulator.bmc.accounts import Account
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.sessions import Sessions

MAX_COMMAND = 4096
_MAX_CONNECTIONS = 64
_MAX_CHANNELS = 16
_LOGIN_WITHIN = 30.0

# paramiko logs a traceback for each client that does not speak SSH.
_discarded_log = logging.getLogger("fencing_simulator.bmc.ssh.transport")
_discarded_log.propagate = False
_discarded_log.addHandler(logging.NullHandler())


def new_host_key() -> paramiko.PKey:
    return paramiko.ECDSAKey.generate()


class SshServer:
    def __init__(self, device: Device, listener: socket.socket, host_key: paramiko.PKey) -> None:
        self.device = device
        self.host_key = host_key
        self.sessions = Sessions[Account](math.inf)
        self.loop = asyncio.get_running_loop()
        self._socket = listener
        self._clients: set[socket.socket] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        device.count_sessions_of(self.sessions)
        device.on_restart.append(self._drop_connections)

    async def start(self) -> None:
        self.loop.add_reader(self._socket, self._accept)

    def close(self) -> None:
        self.loop.remove_reader(self._socket)
        self._socket.close()
        self._drop_connections()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _drop_connections(self) -> None:
        for client in self._clients:
            _hang_up(client)

    def _accept(self) -> None:
        try:
            client, _ = self._socket.accept()
        except OSError:
            return
        if len(self._clients) >= _MAX_CONNECTIONS:
            client.close()
            return
        self._clients.add(client)
        self.spawn(self._serve(client))

    async def _serve(self, client: socket.socket) -> None:
        try:
            if not self.device.hears_request():
                await self.device.wait_while_silent()
                return
            await self.device.delay_reply(part_of_login=True)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await _Connection(self, client).serve()
        except (OSError, paramiko.SSHException):
            pass
        finally:
            self._clients.discard(client)
            _hang_up(client)
            client.close()


class _Transport(paramiko.Transport):
    """Calls `ended` when its thread ends."""

    ended: Callable[[], None]

    def run(self) -> None:
        try:
            super().run()
        finally:
            self.ended()


class _Packetizer(Packetizer):
    """Calls `after_reply` once the client's request has been confirmed.

    A command that ended before that would look to the client like a refusal.
    """

    after_reply: Callable[[], None] | None = None

    def send_message(self, data: paramiko.Message) -> None:
        super().send_message(data)
        if self.after_reply and data.asbytes()[:1] == paramiko.common.cMSG_CHANNEL_SUCCESS:
            start, self.after_reply = self.after_reply, None
            start()


class _Connection(paramiko.ServerInterface):
    """paramiko calls the `check_` methods in its own thread. They hand everything else to the loop."""

    def __init__(self, server: SshServer, client: socket.socket) -> None:
        self._server = server
        self._device = server.device
        self._client = client
        self._ended = asyncio.Event()
        self._channels: list[paramiko.Channel] = []
        self._transport = _Transport(client, packetizer_class=_Packetizer)
        self._packetizer = cast(_Packetizer, self._transport.packetizer)

    async def serve(self) -> None:
        transport = self._transport
        transport.ended = lambda: self._soon(self._ended.set)
        transport.set_log_channel(_discarded_log.name)
        transport.add_server_key(self._server.host_key)
        transport.start_server(threading.Event(), self)
        deadline = self._server.loop.call_later(_LOGIN_WITHIN, self._end_unless_logged_in)
        try:
            await self._ended.wait()
        finally:
            deadline.cancel()
            if self._logged_in:
                self._server.sessions.remove(self)
                self._device.record("ssh", "logout")

    def get_allowed_auths(self, username: str) -> str:
        return "password"

    def check_auth_password(self, username: str, password: str | bytes) -> int:
        secret = password if isinstance(password, bytes) else password.encode()
        login = asyncio.run_coroutine_threadsafe(self._log_in(username.encode(), secret), self._server.loop)
        return AUTH_SUCCESSFUL if login.result(_LOGIN_WITHIN) else AUTH_FAILED

    def check_channel_request(self, kind: str, chanid: int) -> int:
        # paramiko holds each new channel until someone accepts it.
        while channel := self._transport.accept(0):
            self._channels.append(channel)
        self._channels = [channel for channel in self._channels if not channel.closed]
        if kind == "session" and len(self._channels) < _MAX_CHANNELS:
            return OPEN_SUCCEEDED
        return OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_exec_request(self, channel: paramiko.Channel, command: bytes) -> bool:
        if len(command) > MAX_COMMAND:
            return False
        line = command.decode(errors="replace")
        self._packetizer.after_reply = lambda: self._soon(lambda: self._server.spawn(self._run(channel, line)))
        return True

    def check_channel_shell_request(self, channel: paramiko.Channel) -> bool:
        return self.check_channel_exec_request(channel, b"help")

    @property
    def _logged_in(self) -> bool:
        return self in self._server.sessions.all()

    def _end_unless_logged_in(self) -> None:
        if not self._logged_in:
            _hang_up(self._client)

    def _soon(self, call: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the simulator has stopped
            self._server.loop.call_soon_threadsafe(call)

    async def _log_in(self, username: bytes, password: bytes) -> bool:
        account = self._device.check_login(username, password)
        admitted = account is not None and not self._device.full
        self._device.record("ssh", "login", "ok" if admitted else "refused")
        if account and admitted:
            self._server.sessions.add(self, account)
        return admitted

    async def _run(self, channel: paramiko.Channel, line: str) -> None:
        device, account = self._device, self._server.sessions.get(self)
        if not device.hears_request() or not account or not account.enabled:
            await device.wait_while_silent()
            _hang_up(self._client)
            return
        result = await console.run(device, line, account.role)
        await device.delay_reply(part_of_login=False)
        if device.loses_packet():
            _hang_up(self._client)
        else:
            await asyncio.to_thread(_send, channel, result)


def _send(channel: paramiko.Channel, result: console.Result) -> None:
    with contextlib.suppress(OSError, EOFError, paramiko.SSHException), channel:
        channel.settimeout(5)
        (channel.sendall_stderr if result.status else channel.sendall)(f"{result.text}\n".encode())
        channel.send_exit_status(result.status)


def _hang_up(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
