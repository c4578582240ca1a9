"""The network between agents. Each is reached through a relay, so datagrams can be dropped with no root."""

import contextlib
import functools
import random
import selectors
import socket
import threading

Address = tuple[str, int]


class Network:
    """Addresses reach each other while they are on the same side. `loss` is the share of datagrams that vanish."""

    def __init__(self) -> None:
        self.loss = 0.0
        self._random = random.Random(0)
        self._sides: dict[str, object] = {}
        self._selector = selectors.DefaultSelector()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="lab-network", daemon=True)
        self._thread.start()

    def place(self, ip: str, side: object) -> None:
        """None is the side of the control plane, where every address starts."""
        self._sides[ip] = side

    def relay(self, agent: Address) -> Address:
        """The address to advertise for an agent that listens on `agent`."""
        front = _bound(agent[0])
        self._selector.register(front, selectors.EVENT_READ, functools.partial(self._inward, agent, {}))
        return agent[0], front.getsockname()[1]

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()

    def _run(self) -> None:
        while not self._closed:
            for key, _ in self._selector.select(0.1):
                with contextlib.suppress(OSError):
                    key.data(key.fileobj)

    def _inward(self, agent: Address, backs: dict[Address, socket.socket], front: socket.socket) -> None:
        data, sender = front.recvfrom(65535)
        if sender not in backs:
            # As in a NAT, each sender gets a socket of its own, so that answers find their way back.
            backs[sender] = _bound(agent[0])
            self._selector.register(
                backs[sender], selectors.EVENT_READ, functools.partial(self._outward, front, sender)
            )
        if self._arrives(sender[0], agent[0]):
            backs[sender].sendto(data, agent)

    def _outward(self, front: socket.socket, asker: Address, back: socket.socket) -> None:
        data, agent = back.recvfrom(65535)
        if self._arrives(agent[0], asker[0]):
            front.sendto(data, asker)

    def _arrives(self, source: str, destination: str) -> bool:
        return self._sides.get(source) == self._sides.get(destination) and self._random.random() >= self.loss


def _bound(ip: str) -> socket.socket:
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.bind((ip, 0))
    made.setblocking(False)
    return made
