"""Devices that others wrote, on loopback: OpenIPMI's ipmi_sim, sushy-emulator, OpenSSH, Net-SNMP and libvirt.

Each launcher is a context manager that yields a `Peer`. The machine starts on. `on_change(on)` is called from a
thread, in order, and the device reports a change only after that call has returned.
"""

import functools
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
import uuid as uuids
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

from fencing_simulator.lab.processes import free_port
from tests.support.wait import wait_for

UUID = "4c4c4544-0042-3510-8052-b4c04f4d4e32"


@dataclass
class Peer:
    address: str = ""
    options: dict = field(default_factory=dict)
    secret: dict = field(default_factory=dict)
    uuid: str | None = None
    port: int = 0
    on: bool = True
    changes: list = field(default_factory=list)  # "off" and "on", as they took effect
    commands: list = field(default_factory=list)  # the same, with those that changed nothing
    on_change: object = None

    def changed(self, on):
        self.commands.append("on" if on else "off")
        if on != self.on:
            if self.on_change:
                self.on_change(on)
            self.on = on
            self.changes.append("on" if on else "off")


@contextmanager
def running(command, directory, ready, **popen):
    """A server in a process group of its own. `ready()` may raise OSError until it is."""
    log = Path(directory, "server.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **popen
        )

    def up():
        assert process.poll() is None, f"{command[0]} ended: {log.read_text()}"
        with suppress(OSError):
            return ready()

    try:
        wait_for(up, lambda: f"{command[0]} to listen: {log.read_text()}")
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def _power_hook(peer):
    """The port of a server that takes `{"power_state": ...}` and answers with the power, as 1 or 0."""

    class Hook(BaseHTTPRequestHandler):
        def do_PUT(self):
            state = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["power_state"]
            if state in ("On", "Off"):
                peer.changed(state == "On")
            self.send_response(200)
            self.send_header("Content-Length", "1")
            self.end_headers()
            self.wfile.write(b"1" if peer.on else b"0")

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _power_script(path, hook_port):
    """`SCRIPT On|Off|Ask` tells the hook, and prints the power as 1 or 0."""
    path.write_text(f"""#!/bin/bash
body='{{"power_state": "'$1'"}}'
exec 3<>/dev/tcp/127.0.0.1/{hook_port}
printf 'PUT / HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n%s' ${{#body}} "$body" >&3
tail -n 1 <&3
""")
    path.chmod(0o755)
    return path


def _answers_ping(port):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.settimeout(0.2)
        probe.connect(("127.0.0.1", port))
        probe.send(bytes.fromhex("0600ff06000011be80000000"))
        return probe.recv(64)


@contextmanager
def ipmi_sim(uuid=UUID, on_change=None, kg=b""):
    """Needs Debian's openipmi. It offers cipher suite 3, and not 17."""
    port = free_port()
    secret = {"username": "fencer", "password": "ipmi-s3cret"}
    peer = Peer(f"ipmi://127.0.0.1:{port}", secret=secret, uuid=uuid, port=port, on_change=on_change)
    with tempfile.TemporaryDirectory() as name, _power_hook(peer) as hook:
        home = Path(name)
        power = _power_script(home / "power", hook)
        (home / "chassis").write_text(f"""#!/bin/bash
case "$*" in
  "get power") echo "power:$({power} Ask)" ;;
  "set power 0") {power} Off >/dev/null ;;
  "set power 1") {power} On >/dev/null ;;
  *) exit 1 ;;
esac
""")
        (home / "chassis").chmod(0o755)
        (home / "lan.conf").write_text(f"""name "peer"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  {f"bmc_key {kg.hex()}" if kg else ""}
  allowed_auths_admin md5
  guid {uuids.UUID(uuid).bytes_le.hex()}
endlan
chassis_control "{home}/chassis"
user 2 true "{secret["username"]}" "{secret["password"]}" admin 30 md5
""")
        (home / "start.emu").write_text(
            "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\n"
            f"mc_set_guid 0x20 {uuids.UUID(uuid).bytes_le.hex()}\nsel_enable 0x20 1000 0x0a\nmc_enable 0x20\n"
        )
        command = ["ipmi_sim", "-n", "-c", home / "lan.conf", "-f", home / "start.emu", "-s", home]
        with running(command, home, lambda: _answers_ping(port)):
            yield peer


@contextmanager
def sushy_emulator(uuid=UUID, on_change=None, delay=1):
    """Needs sushy-tools. It has no login. A change takes up to `delay` seconds; None keeps its own 1 to 11."""
    port = free_port()
    peer = Peer(f"redfish+http://127.0.0.1:{port}", uuid=uuid, port=port, on_change=on_change)
    with tempfile.TemporaryDirectory() as home, _power_hook(peer) as hook:
        system = {"uuid": uuid, "name": "peer", "power_state": "On", "external_notifier": True, "nics": []}
        config = Path(home, "emulator.conf")
        config.write_text(
            f"SUSHY_EMULATOR_FAKE_SYSTEMS = {[system]!r}\nSUSHY_EMULATOR_STATE_DIR = {home!r}\n"
            f"EXTERNAL_NOTIFICATION_URL = 'http://127.0.0.1:{hook}'\n"
            + (f"import random\nrandom.randint = lambda low, high: {delay}\n" if delay is not None else "")
        )
        program = Path(sys.executable).with_name("sushy-emulator")
        command = [program, "--fake", "--config", config, "-i", "127.0.0.1", "-p", str(port)]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ready():
            with direct.open(f"http://127.0.0.1:{port}/redfish/v1/Systems/{uuid}", timeout=30) as reply:
                return reply.read()

        with running(command, home, ready, env={"TMPDIR": home}):
            yield peer


@contextmanager
def openssh(uuid=UUID, on_change=None, config="", rsa=False):
    """Needs Debian's openssh-server. The options hold commands of our own, and the login is a key.

    `config` has more lines for sshd_config. With `rsa`, the pinned host key and the user's key are RSA keys.
    """
    port = free_port()
    peer = Peer(f"ssh://127.0.0.1:{port}", uuid=uuid, port=port, on_change=on_change)
    with tempfile.TemporaryDirectory() as name, _power_hook(peer) as hook:
        home = Path(name)
        for key, kind in (("host", "ed25519"), ("host-pinned", "ecdsa"), ("user", "ed25519")):
            how = ["rsa", "-b", "2048"] if rsa and key != "host" else [kind]
            subprocess.run(["ssh-keygen", "-q", "-t", *how, "-N", "", "-f", home / key], check=True)
        power = _power_script(home / "power", hook)
        peer.options = {
            "status": f'[ "$({power} Ask)" = 1 ] && echo on || echo off',
            "off": f"{power} Off",
            "on": f"{power} On",
            "uuid": f"echo {uuid}",
        }
        peer.secret = {
            "username": getpass.getuser(),
            "ssh-privatekey": (home / "user").read_text(),
            # Not the kind that the server and paramiko would agree on by themselves.
            "known_hosts": f"[127.0.0.1]:{port} {(home / 'host-pinned.pub').read_text()}",
        }
        (home / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nHostKey {home}/host-pinned\nPidFile none\n"
            f"AuthorizedKeysFile {home}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nSetEnv HOME={home}\n{config}\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # Debian's service makes it, and sshd does not start without

        def ready():
            with socket.create_connection(("127.0.0.1", port), 5) as probe:
                return probe.recv(64)

        with running([shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd_config"], home, ready):
            yield peer


@contextmanager
def snmp_pdu(outlets=(1, 2), on_change=None):
    """Net-SNMP's snmpd, posing as an APC PDU to `fence_apc_snmp`. Needs Debian's snmpd, snmp and fence-agents.

    Yields a `Peer` for each outlet, by its number. `on_change(outlet, on)` is told which one changed.
    """
    port, control = free_port(), ".1.3.6.1.4.1.318.1.1.4.4.2.1.3"
    options = {"ip": "127.0.0.1", "ipport": str(port), "snmp_version": "2c", "power_wait": "0"}
    with tempfile.TemporaryDirectory() as name, ExitStack() as hooks:
        home, found = Path(name), {}
        for outlet in outlets:
            changed = on_change and functools.partial(on_change, outlet)
            own = options | {"plug": str(outlet)}
            found[outlet] = Peer(
                "fence-agent://apc_snmp", own, {"community": "pdu-s3cret"}, port=port, on_change=changed
            )
            _power_script(home / f"outlet-{outlet}", hooks.enter_context(_power_hook(found[outlet])))
        # In this MIB, 1 is On and 2 is Off.
        (home / "outlets").write_text(f"""#!/bin/bash
power={home}/outlet-${{2##*.}}
[ -x "$power" ] || exit 0
case "$1 $4" in
  "-g ") printf '%s\\ninteger\\n%d\\n' "$2" $((2 - $($power Ask))) ;;
  "-s 1") $power On >/dev/null ;;
  "-s 2") $power Off >/dev/null ;;
esac
""")
        (home / "outlets").chmod(0o755)
        (home / "pdu.conf").write_text(f"rwcommunity pdu-s3cret 127.0.0.1\npass {control} {home}/outlets\n")
        env = {"PATH": os.defpath, "MIBS": "", "SNMP_PERSISTENT_DIR": name}
        ask = ["snmpget", "-v2c", "-cpdu-s3cret", "-t0.2", "-r0", f"127.0.0.1:{port}", ".1.3.6.1.2.1.1.2.0"]
        command = [
            "/usr/sbin/snmpd",
            "-f",
            "-Le",
            "-C",
            "-c",
            home / "pdu.conf",
            "-I",
            "-smux",
            f"udp:127.0.0.1:{port}",
        ]
        with running(command, home, lambda: not subprocess.run(ask, env=env, capture_output=True).returncode, env=env):
            yield found


@contextmanager
def libvirtd(name="worker-1", uuid=UUID):
    """A private libvirtd with one small QEMU domain, which runs. Needs root, libvirt-daemon and qemu-system-x86.

    Yields `uri`, `virsh(*words)` and `restart()`. The daemon runs as `nobody`, so it touches no system path.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as daemon:
        home = Path(folder)
        (home / "libvirt").mkdir()
        (home / "libvirt/qemu.conf").write_text('stdio_handler = "file"\nmax_core = 0\n')
        (home / "domain.xml").write_text(
            f"<domain type='qemu'><name>{name}</name><uuid>{uuid}</uuid><memory unit='MiB'>16</memory>"
            "<os><type arch='x86_64'>hvm</type></os><devices><memballoon model='none'/></devices></domain>"
        )
        for path in (home, home / "libvirt"):
            shutil.chown(path, "nobody")
        env = {"PATH": os.defpath, "HOME": folder, "XDG_CONFIG_HOME": folder, "XDG_RUNTIME_DIR": f"{folder}/run"}
        uri = f"qemu+unix:///session?socket={folder}/run/libvirt/libvirt-sock"

        def virsh(*words, check=True):
            return subprocess.run(["virsh", "-c", uri, *words], check=check, capture_output=True, text=True).stdout

        def restart():
            daemon.close()
            user = {"user": "nobody", "group": "nogroup", "extra_groups": []}
            ready = functools.partial(virsh, "uri", check=False)
            daemon.enter_context(running(["/usr/sbin/libvirtd"], home, lambda: ready().strip(), env=env, **user))

        restart()
        virsh("define", home / "domain.xml")
        try:
            virsh("start", name)
            yield SimpleNamespace(uri=uri, virsh=virsh, restart=restart)
        finally:
            virsh("destroy", name, check=False)
