"""Opens a BMC's sockets and starts a server on each. A protocol's library is imported only if a machine speaks it."""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import resource
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.machine import Endpoint
from fencing_simulator.bmc.mockup import Mockup

if TYPE_CHECKING:
    import paramiko

    from fencing_simulator.bmc.tls import Certificate


def reachable(host: str) -> str:
    """The address at which this machine reaches a socket that is bound to `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


@contextlib.contextmanager
def bound(name: str, host: str, ports: Mapping[str, int]) -> Iterator[dict[str, socket.socket]]:
    """A socket for each protocol. If one cannot be had, or the block fails, none is kept."""
    with contextlib.ExitStack() as opened:
        sockets = {}
        for protocol, port in ports.items():
            try:
                sockets[protocol] = listener = opened.enter_context(_new_socket(host, protocol))
                listener.bind((host, port))
                if listener.type == socket.SOCK_STREAM:
                    listener.listen()
                listener.setblocking(False)
            except OSError as error:
                advice = (
                    "Raise `ulimit -n`" if error.errno == errno.EMFILE else "Choose another, or 0 for any free port"
                )
                raise SimulatorError(
                    f"{name}: cannot serve {protocol} on {host} port {port}: {error.strerror}. {advice}"
                ) from None
        yield sockets
        opened.pop_all()


def _new_socket(host: str, protocol: str) -> socket.socket:
    family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
    if protocol == "ipmi":
        listener = socket.socket(family, socket.SOCK_DGRAM)
    else:
        # asyncio turns Nagle's delay off only for sockets that name their protocol.
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if listener.fileno() > soft // 2 > 0 and soft != hard:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (2 * soft if hard < 0 else min(2 * soft, hard), hard))
    return listener


class Listeners:
    """The servers of one simulator. They share a certificate for each host, and one SSH host key."""

    def __init__(self) -> None:
        self._closers: list[Callable[[], None]] = []
        self._certificates: dict[str, Certificate] = {}
        self._host_key: paramiko.PKey | None = None

    async def serve(
        self, device: Device, protocol: str, listener: socket.socket, tls: bool, mockup: Mockup | None
    ) -> Endpoint:
        host, port = reachable(listener.getsockname()[0]), listener.getsockname()[1]
        if protocol == "ipmi":
            return await self._ipmi(device, listener, port)
        if protocol == "redfish":
            return await self._redfish(device, listener, port, self._certificate(host) if tls else None, mockup)
        return await self._ssh(device, listener, host, port)

    def close(self) -> None:
        for close in self._closers:
            close()

    async def _ipmi(self, device: Device, listener: socket.socket, port: int) -> Endpoint:
        from fencing_simulator.bmc.ipmi.server import IpmiServer

        server = IpmiServer(device, listener)
        await server.start()
        self._closers.append(server.close)
        return Endpoint("ipmi", port, {}, {})

    async def _redfish(
        self, device: Device, listener: socket.socket, port: int, tls: Certificate | None, mockup: Mockup | None
    ) -> Endpoint:
        from fencing_simulator.bmc.redfish.server import RedfishServer

        server = RedfishServer(device, listener, tls, mockup)
        await server.start()
        self._closers.append(server.close)
        if tls is None:
            return Endpoint("redfish+http", port, {}, {})
        return Endpoint("redfish", port, {}, {"ca.crt": tls.pem}, tls.fingerprint)

    async def _ssh(self, device: Device, listener: socket.socket, host: str, port: int) -> Endpoint:
        from fencing_simulator.bmc.ssh import SshServer, new_host_key

        self._host_key = key = self._host_key or new_host_key()
        server = SshServer(device, listener, key)
        await server.start()
        self._closers.append(server.close)
        known_hosts = f"{host if port == 22 else f'[{host}]:{port}'} {key.get_name()} {key.get_base64()}\n"
        return Endpoint("ssh", port, {"preset": "libvirt", "target": device.name}, {"known_hosts": known_hosts})

    def _certificate(self, host: str) -> Certificate:
        from fencing_simulator.bmc.tls import self_signed

        if host not in self._certificates:
            self._certificates[host] = self_signed(host)
        return self._certificates[host]
