"""The parts of a machine that a real agent runs against."""

import contextlib
import socket
import threading

from fencing_simulator.lab.network import Network
from fencing_simulator.lab.watchdog import Watchdog
from tests.support.wait import wait_for


def test_the_watchdog_fires_only_when_armed_and_unfed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fired = threading.Event()
    with (
        contextlib.closing(Watchdog(tmp_path.relative_to(tmp_path) / "dog", fired.set)) as watchdog,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as agent,
    ):
        agent.connect("dog")
        agent.send(b"timeout 600")
        wait_for(lambda: watchdog.armed, "arming")
        for word in (b"disarm", b"feed", b"timeout soon"):
            agent.send(word)
        wait_for(lambda: not watchdog.armed, "disarming")
        assert not fired.wait(0.3) and not watchdog.armed
        agent.send(b"timeout 1")
        assert fired.wait(60)


def test_datagrams_and_their_answers_cross_only_within_a_side():
    with (
        contextlib.closing(Network()) as network,
        socket.socket(type=socket.SOCK_DGRAM) as asker,
        socket.socket(type=socket.SOCK_DGRAM) as agent,
    ):
        asker.bind(("127.0.9.1", 0))
        agent.bind(("127.0.9.2", 0))
        advertised = network.relay(agent.getsockname())
        network.place("127.0.9.2", "island")
        asker.sendto(b"lost", advertised)
        agent.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            raise AssertionError(f"{agent.recv(64)} crossed the partition")

        network.place("127.0.9.1", "island")
        agent.settimeout(60)
        asker.settimeout(60)
        asker.sendto(b"question", advertised)
        agent.sendto(b"answer", agent.recvfrom(64)[1])
        assert asker.recvfrom(64) == (b"answer", advertised)
