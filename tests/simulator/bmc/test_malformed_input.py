"""Whatever arrives, the simulator raises nothing (see conftest.py), switches nothing without a login, and goes on."""

import asyncio
import base64
import contextlib
import json
import os
import random
import select
import socket

import pytest

from fencing_simulator.bmc import console, rmcp
from fencing_simulator.bmc.chassis import Chassis
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.ipmi.commands import HANDLERS
from fencing_simulator.bmc.redfish.service import ROUTES
from tests.support.bmc_clients import RESET, SESSIONS, SYSTEM, Failed, ipmi_packet, ipmi_request

# FUZZ_SCALE=100 makes a longer search of the same kind.
SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


def mutants(samples, count):
    dice = random.Random(1)
    for _ in range(count * SCALE):
        data = bytearray(dice.choice(samples))
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(data) + 1)
            match dice.randrange(6):
                case 0:
                    del data[at:]
                case 1:
                    del data[at : at + dice.randint(1, 4)]
                case 2:
                    data[at:at] = dice.randbytes(dice.randint(1, 20))
                case 3:
                    data[at : at + 1] = dice.choice([b"\0", b"\xff", b"%", b"[", b"\r\n", b"\\ud800", b"9" * 30])
                case _:
                    data[at : at + 1] = dice.randbytes(1)
        yield bytes(data)


def send_whole(address, data, family=socket.AF_INET, end=b"", patience=0.0):
    """What comes back before the server hangs up. It has `patience` to answer before it learns that no more comes."""
    reply = b""
    with socket.socket(family) as connection, contextlib.suppress(ConnectionError):
        connection.settimeout(60)
        connection.connect(address)
        connection.sendall(data + end)
        select.select([connection], [], [], patience)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
        while chunk := connection.recv(65536):
            reply += chunk
    return reply


def test_ipmi_packets(bmc, connect):
    reader, fuzzer = connect(bmc, "ipmi").login(), connect(bmc, "ipmi")
    capabilities = ipmi_request(6, 0x38, b"\x8e\x04")
    for _ in range(10):
        fuzzer = connect(bmc, "ipmi")
        fuzzer.open()
        steps = {
            rmcp.MESSAGE: ipmi_request(6, 0x54, b"\x0e\x00\x80"),
            rmcp.OPEN_SESSION: bytes.fromhex("00000000 01020304 0000000803000000 0100000804000000 0200000801000000"),
            rmcp.RAKP_1: bytes(4) + fuzzer.id + bytes(16) + b"\x14\0\0\x05admin",
            rmcp.RAKP_3: bytes(4) + fuzzer.id + bytes(32),
        }
        whole = [ipmi_packet(kind, payload) for kind, payload in steps.items()]
        whole += [rmcp.HEADER + bytes(9) + bytes([len(capabilities)]) + capabilities, reader.sealed(0, 1)]
        whole += [bytes.fromhex("0600ff06 000011be 802a0000")]
        framed = [ipmi_packet(kind, payload) for kind in steps for payload in mutants([steps[kind]], 50)]
        for number, packet in enumerate([*framed, *mutants(whole, 200)]):
            fuzzer.socket.send(packet)
            if number % 20 == 0:  # keeps the BMC's socket from overflowing
                assert reader.read() == "on"
    assert bmc.power_commands == []
    assert bmc.sessions == 1


def test_ipmi_commands_in_a_session(bmc, connect):
    client, dice, answered = connect(bmc, "ipmi").login(), random.Random(1), set()
    known = [(0, 1), (0, 2), (6, 1), (6, 8), (6, 0x37), (6, 0x38), (6, 0x3B), (6, 0x3C), (6, 0x54)]
    for _ in range(500 * SCALE):
        name = dice.choice([*known, (dice.randrange(4, 32) * 2, dice.randrange(256))])
        with contextlib.suppress(Failed):
            client.call(*name, bytes(dice.choices([0, 1, 4, 0x80, 0xFF], k=dice.randrange(6))))
            answered.add(name)
        client.call(6, 0x3B, b"\x04")
    assert answered == set(known) - {(6, 0x3C)}


def test_every_ipmi_handler_takes_any_data(bmc, connect):
    client, dice = connect(bmc, "ipmi").login(), random.Random(1)
    bmc.add_log_entry("panic")
    for name in sorted(set(HANDLERS) - {(6, 2)}):  # a cold reset would end the session
        lengths, codes = [size for size in range(9) if size in HANDLERS[name].lengths], set()
        for _ in range(40 * SCALE):
            data = bytes(dice.choices([0, 0, 1, 5, 0x0E, 0x30, 0xDC, 0xFF], k=dice.choice([*lengths * 9, 200])))
            codes.add(client.keys.unseal(client.exchange(client.sealed(*name, data)))[6])
        assert codes - {0xC7}


def test_every_redfish_route_takes_any_body(bmc, connect):
    client, statuses = connect(bmc, "redfish").login(), set()
    bodies = [
        b'{"Boot": {"BootSourceOverrideTarget": "Pxe"}, "AssetTag": "a", "IndicatorLED": "Lit"}',
        b'{"UserName": "u", "Password": "p", "RoleId": "Operator", "Enabled": true}',
        b'{"Image": "http://images.example/a.iso", "WriteProtected": false}',
    ]
    for path, methods in ROUTES.items():
        for method in methods.keys() - {"GET"}:
            for body in (*bodies, *mutants(bodies, 15)):
                statuses.add(client.request(method, path.replace("*", "3"), data=body).status_code)
    assert {201, 204, 400} <= statuses
    assert max(statuses) < 500


def test_http_requests(bmc, connect):
    def request(method, path, body=b"", more=""):
        login = base64.b64encode(b"admin:password").decode()
        size = "" if "chunked" in more else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\nAuthorization: Basic {login}\r\n"
        return f"{head}{size}{more}\r\n".encode() + body

    bodies = {SESSIONS: b'{"UserName": "admin", "Password": "x"}', RESET: b'{"ResetType": "On"}'}
    samples = [request("POST", path, body) for path, body in bodies.items()]
    samples += [request("GET", "/redfish/v1/Systems?page=2"), request("GET", f"http://a:1{SYSTEM}")]
    samples += [request("DELETE", f"{SESSIONS}/1", more="X-Auth-Token: abc\r\n")]
    samples += [request("POST", RESET, b"2\r\n{}\r\n0\r\n\r\n", "Transfer-Encoding: chunked\r\n")]
    framed = [request("POST", path, body) for path in bodies for body in mutants([bodies[path]], 100)]
    address = (bmc.host, bmc.port("redfish"))
    statuses = {send_whole(address, data, patience=60)[9:12] for data in [*samples, *framed]}
    assert {b"200", b"204", b"400", b"401"} <= statuses
    statuses |= {send_whole(address, data, patience=0.005)[9:12] for data in mutants(samples, 600)}
    assert b"500" not in statuses
    assert connect(bmc, "redfish").login().read() == "on"


@pytest.mark.parametrize("protocol", ["redfish", "ssh"])
def test_handshakes(bmc_simulator, connect, protocol, tmp_path):
    machine = bmc_simulator.add("a", tls=True, protocols=("redfish", "ssh"))
    samples = [
        b"\x16\x03\x01\x00\x20\x01" + bytes(40),
        b"SSH-2.0-x\r\n\0\0\0\x2c\x06\x14" + bytes(42),
        b"GET /\r\n\r\n",
    ]
    for data in mutants(samples, 20):
        send_whole((machine.host, machine.port(protocol)), data)
    client = connect(machine, protocol)
    if protocol == "redfish":
        (tmp_path / "ca.crt").write_text(machine.secret("redfish")["ca.crt"])
        client.http.verify = str(tmp_path / "ca.crt")
    assert client.login().read() == "on"


def test_console_lines():
    async def statuses():
        device = Device("a", Chassis("a", "0" * 32, True, None), 0, "admin", "password")
        lines = [b"virsh -c 'qemu:///system' domstate --domain a", b"qm config 100", b"power off", b"sudo -- virsh"]
        return {(await console.run(device, line.decode(errors="replace"))).status for line in mutants(lines, 2000)}

    assert asyncio.run(statuses()) == {0, 1, 2, 127}


def test_control_requests(bmc_simulator, bmc, tmp_path):
    path = str(bmc_simulator.serve_control(tmp_path / "s"))
    sample = b'{"version":1,"machines":"m*[1]","faults":{"slow":"1s","cipher_suites":"3,17"},"record":true}'
    replies = [json.loads(send_whole(path, data, socket.AF_UNIX, b"\n")) for data in mutants([sample], 300)]
    assert {bool(reply["error"]) for reply in replies} == {True, False}
