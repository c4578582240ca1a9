"""What only IPMI has: cipher suites, privilege levels and signed packets."""

import pytest

from fencing_simulator.bmc import rmcp
from tests.support.bmc_clients import Failed, Refused, ipmi_packet, ipmi_request


@pytest.mark.parametrize(("offered", "other"), [(3, 17), (17, 3)])
def test_only_a_suite_on_offer_opens_a_session(bmc, connect, offered, other):
    bmc.set_faults(cipher_suites=[offered])
    assert connect(bmc, "ipmi").login(suite=offered).read() == "on"
    with pytest.raises(Refused):
        connect(bmc, "ipmi").login(suite=other)


def test_a_user_may_read_but_not_switch(bmc, connect):
    client = connect(bmc, "ipmi").login(role=2)
    with pytest.raises(Failed):
        client.call(6, 0x3B, b"\x04")
    with pytest.raises(Failed):
        client.send("off")
    assert client.read() == "on"


def test_an_off_that_its_session_did_not_sign_is_dropped(bmc, connect):
    client = connect(bmc, "ipmi").login()
    off, sealed = ipmi_request(0, 2, b"\x00"), client.sealed(0, 2, b"\x00")
    client.socket.send(ipmi_packet(rmcp.MESSAGE, off))
    client.socket.send(ipmi_packet(rmcp.MESSAGE, off, int.from_bytes(client.id, "little")))
    client.socket.send(sealed[:-1] + bytes([sealed[-1] ^ 1]))
    assert client.read() == "on"
    assert bmc.power_commands == []


def test_a_repeated_last_step_of_a_login_opens_no_second_session(bmc, connect):
    client = connect(bmc, "ipmi").login()
    client.step(rmcp.RAKP_3, client.rakp_3)
    client.send("off")
    assert bmc.sessions == 1


def test_an_idle_session_ends(bmc_simulator, connect, monkeypatch):
    machine = bmc_simulator.add("a")
    connect(machine, "ipmi").login()
    assert machine.sessions == 1
    monkeypatch.setattr("fencing_simulator.bmc.sessions.time", type("Later", (), {"monotonic": lambda: float("inf")}))
    assert machine.sessions == 0


def test_a_cold_reset_restarts_the_bmc_alone(bmc, connect):
    connect(bmc, "ipmi").login().call(6, 2)
    assert (bmc.sessions, bmc.on) == (0, True)


def test_a_presence_ping_gets_a_pong_that_names_ipmi(bmc, connect):
    client = connect(bmc, "ipmi")
    client.socket.send(bytes.fromhex("0600ff06 000011be 80 2a 00 00"))
    assert client.socket.recv(100) == bytes.fromhex(
        "0600ff06 000011be 40 2a 00 10 000011be 00000000 81 00 000000000000"
    )
