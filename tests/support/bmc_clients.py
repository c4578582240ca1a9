"""Bare clients for the simulator's three protocols. They never retry, so a test sees each fault as it is.

At the end is how tests run ipmitool and other people's programs.
"""

import contextlib
import hmac
import os
import socket
import struct
import subprocess
import uuid

import paramiko
import requests

from fencing_simulator.bmc import rmcp

SYSTEM = "/redfish/v1/Systems/1"
RESET = f"{SYSTEM}/Actions/ComputerSystem.Reset"
SESSIONS = "/redfish/v1/SessionService/Sessions"


class Refused(Exception):
    pass


class Failed(Exception):
    pass


def ipmi_request(function, command, data=b""):
    head, body = bytes([0x20, function << 2]), bytes([0x81, 0x04, command]) + data
    return head + bytes([-sum(head) & 0xFF]) + body + bytes([-sum(body) & 0xFF])


def ipmi_packet(kind, payload, session=0):
    return rmcp.HEADER + struct.pack("<BBIIH", 6, kind, session, 0, len(payload)) + payload


class Ipmi:
    def __init__(self, machine, timeout=30):
        self.machine = machine
        self.socket = socket.socket(socket.AF_INET6 if ":" in machine.host else socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.settimeout(timeout)
        self.socket.connect((machine.host, machine.port("ipmi")))

    def close(self):
        self.socket.close()

    def exchange(self, packet):
        self.socket.send(packet)
        return rmcp.Packet.parse(self.socket.recv(2048))

    def step(self, kind, payload):
        reply = self.exchange(ipmi_packet(kind, payload)).payload
        if reply[1]:
            raise Refused(reply[1])
        return reply

    def open(self, suite=17):
        self.suite = rmcp.SUITES[suite]
        asked = b"".join(bytes([kind, 0, 0, 8, number, 0, 0, 0]) for kind, number in enumerate(self.suite.algorithms))
        self.id = self.step(rmcp.OPEN_SESSION, bytes(4) + b"ours" + asked)[8:12]

    def login(self, username=None, password=None, suite=17, role=4):
        """Goes on with a wrong password, where a real client stops, so that it is the BMC that refuses."""
        self.open(suite)
        name, key = (username or self.machine.username).encode(), (password or self.machine.password).encode()
        nonce, user = b"n" * 16, bytes([role, len(name)]) + name
        theirs = self.step(rmcp.RAKP_1, bytes(4) + self.id + nonce + bytes([role, 0, 0, len(name)]) + name)[8:24]
        self.rakp_3 = bytes(4) + self.id + hmac.digest(key, theirs + b"ours" + user, self.suite.digest)
        self.step(rmcp.RAKP_3, self.rakp_3)
        self.keys = rmcp.Keys(self.suite, hmac.digest(key, nonce + theirs + user, self.suite.digest))
        self.call(6, 0x3B, bytes([role]))
        return self

    def sealed(self, function, command, data=b""):
        return self.keys.seal(int.from_bytes(self.id, "little"), 1, ipmi_request(function, command, data))

    def call(self, function, command, data=b""):
        result = self.keys.unseal(self.exchange(self.sealed(function, command, data)))[6:-1]
        if result[0]:
            raise Failed(result[0])
        return result[1:]

    def logout(self):
        self.call(6, 0x3C, self.id)

    def read(self):
        return "on" if self.call(0, 1)[0] & 1 else "off"

    def send(self, action):
        self.call(0, 2, bytes([{"off": 0, "on": 1, "cycle": 2, "reset": 3, "shutdown": 5}[action]]))

    def uuid(self):
        return str(uuid.UUID(bytes_le=self.call(6, 0x37)))


class Redfish:
    def __init__(self, machine, timeout=30):
        self.machine, self.timeout = machine, timeout
        self.url = machine.address("redfish").replace("redfish+http:", "http:").replace("redfish:", "https:")
        self.http = requests.Session()
        self.http.trust_env = False

    def close(self):
        self.http.close()

    def request(self, method, path, **more):
        return self.http.request(method, self.url + path, timeout=self.timeout, **more)

    def call(self, method, path, **more):
        reply = self.request(method, path, **more)
        if not reply.ok:
            raise (Refused if reply.status_code in (401, 503) else Failed)(reply.status_code)
        return reply

    def get(self, path):
        return self.call("GET", path).json()

    def login(self, username=None, password=None):
        login = {"UserName": username or self.machine.username, "Password": password or self.machine.password}
        reply = self.call("POST", SESSIONS, json=login)
        self.http.headers["X-Auth-Token"], self.session = reply.headers["X-Auth-Token"], reply.headers["Location"]
        return self

    def logout(self):
        self.call("DELETE", self.session)

    def read(self):
        return self.get(SYSTEM)["PowerState"].lower()

    def send(self, action):
        kinds = {"off": "ForceOff", "on": "On", "cycle": "PowerCycle", "reset": "ForceRestart"}
        return self.call("POST", RESET, json={"ResetType": kinds.get(action, "GracefulShutdown")})

    def uuid(self):
        return self.get(SYSTEM)["UUID"]


class Ssh:
    def __init__(self, machine, timeout=30):
        self.machine, self.timeout = machine, timeout
        self.client = paramiko.SSHClient()
        pinned = paramiko.hostkeys.HostKeyEntry.from_line(machine.secret("ssh")["known_hosts"].strip())
        self.client.get_host_keys().add(pinned.hostnames[0], pinned.key.get_name(), pinned.key)

    def close(self):
        with contextlib.suppress(EOFError, OSError):
            self.client.close()

    logout = close

    def login(self, username=None, password=None):
        machine = self.machine
        login = username or machine.username, password or machine.password
        try:
            self.client.connect(machine.host, machine.port("ssh"), *login, look_for_keys=False, allow_agent=False)
        except paramiko.AuthenticationException:
            raise Refused from None
        return self

    def call(self, command):
        _, output, _ = self.client.exec_command(command, timeout=30)
        output.channel.settimeout(self.timeout)
        text = output.read().decode().strip()
        if status := output.channel.recv_exit_status():
            raise Failed(status)
        return text

    def read(self):
        return self.call("power status")

    def send(self, action):
        self.call(f"power {action}")

    def uuid(self):
        return self.call("power uuid")


CLIENTS = {"ipmi": Ipmi, "redfish": Redfish, "ssh": Ssh}
# How a request that gets no answer ends, for one client or another.
NO_ANSWER = (OSError, EOFError, paramiko.SSHException, Failed)


def run(*words, stdin=None):
    environment = {"PATH": os.defpath + ":/usr/sbin"}  # the fence agents have a module of their own named `fencing`
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=120, env=environment, cwd="/")


def ipmitool(machine, *words, password="password"):
    where = ["-H", machine.host, "-p", str(machine.port("ipmi"))]
    return run("ipmitool", "-I", "lanplus", *where, "-U", "admin", "-P", password, *words)
