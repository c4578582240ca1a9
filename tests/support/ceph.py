"""A real Ceph from Debian's packages: one monitor, one OSD in memory, and one RBD image. It needs root.

The servers and each client have a network namespace of their own, on one bridge. Nothing touches the host's network.
"""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

from tests.support.peers import running
from tests.support.wired import in_new_namespace, namespace_path, run_ip

SERVER = "198.51.100.1"
_CLIENT = ["/usr/bin/python3", "-I", str(Path(__file__).with_name("ceph_client.py"))]
_CONFIG = """
[global]
fsid = {fsid}
mon host = v2:{server}:3300
mon initial members = a
auth cluster required = none
auth service required = none
auth client required = none
run dir = {home}
crash dir = {home}
admin socket =
log file =
mon cluster log file =
keyring = /dev/null
mon data = {home}/mon
mon data avail crit = 0
paxos propose interval = 0.05
osd data = {home}/osd
osd objectstore = memstore
osd pool default size = 1
osd crush chooseleaf type = 0
rbd cache = false
[mon]
public addr = v2:{server}:3300
[osd]
public addr = {server}
"""


class Ceph:
    def __init__(self, home, stack):
        self._home, self._stack, self._config = home, stack, str(home / "ceph.conf")
        (home / "ceph.conf").write_text(_CONFIG.format(fsid=uuid.uuid4(), server=SERVER, home=home))
        self._servers = self._namespace("link add name storage type bridge", *_address("storage", SERVER))
        osd = str(uuid.uuid4())
        self._serve("mon", "a")
        self.ask({"prefix": "osd new", "uuid": osd})
        self._serve("osd", "0", "--osd-uuid", osd)
        self.ask({"prefix": "osd pool create", "pool": "rbd", "pg_num": 1})
        self._client("create")

    def ask(self, command):
        self._client("ask", json.dumps(command))

    def set_blocked(self, cidr, blocked):
        """What ceph-csi does for a NetworkFence."""
        self.ask({"prefix": "osd blocklist", "range": "range", "blocklistop": ("rm", "add")[blocked], "addr": cidr})

    def counters(self, inside=None):
        return json.loads(self._client("read", inside=inside))

    def plug_in(self, address):
        """A client's namespace, as the words that run a command in it."""
        cable = f"cable{address.rpartition('.')[2]}"
        link = f"link add name eth0 type veth peer name {cable} netns {self._servers[1].removeprefix('--net=')}"
        inside = self._namespace(link, *_address("eth0", address))
        subprocess.run([*self._servers, "ip", "link", "set", cable, "master", "storage", "up"], check=True)
        return inside

    def start_writer(self, inside, name):
        """Returns the process, and a function that gives all that it has printed."""
        home = self._home / name
        home.mkdir()

        def lines():
            text = (home / "server.log").read_text()
            return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]

        command = [*inside, *_CLIENT, self._config, "write", name]
        return self._stack.enter_context(running(command, home, lines)), lines

    def _namespace(self, *commands):
        with in_new_namespace() as (_, descriptor):
            self._stack.callback(os.close, descriptor)
            run_ip(*commands)
        return ["nsenter", f"--net={namespace_path(descriptor)}"]

    def _serve(self, kind, name, *more):
        (self._home / kind).mkdir()
        command = [*self._servers, f"ceph-{kind}", "-c", self._config, "-i", name]
        self._run([*command, "--mkfs", *more])
        logs = self._home / f"{kind}-logs"
        logs.mkdir()
        # Its clients wait for it.
        self._stack.enter_context(running([*command, "-d"], logs, lambda: True))

    def _client(self, *arguments, inside=None):
        return self._run([*(inside or self._servers), *_CLIENT, self._config, *arguments])

    @staticmethod
    def _run(command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout


def _address(device, address):
    return f"address add {address}/24 dev {device}", f"link set {device} up"


@contextlib.contextmanager
def ceph(home):
    with contextlib.ExitStack() as stack:
        yield Ceph(home, stack)
