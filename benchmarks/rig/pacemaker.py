"""The peer: three Pacemaker nodes in namespaces, which fence each other through `fence_ipmilan` and simulated BMCs.

No timer is set, but for the time-outs that a slow BMC needs.
`stonith-action` is `off`, which spares Pacemaker the wait for the On that we do not wait for either.
`measure` runs this module in network and process namespaces of its own, so nothing of it can reach or outlive them.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig.waiting import until
from fencing.errors import FencingError
from fencing_simulator.bmc import BmcSimulator, Machine
from fencing_simulator.lab.processes import Process

_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_PROGRAMS = ("pacemakerd", "corosync", "cibadmin", "fence_ipmilan", "ipmitool", "ip", "unshare", "nsenter", "setpriv")
_CONTAINED = ("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
_NETWORK = "192.0.2"
_NODES = (1, 2, 3)
# At its defaults it never fences through the slow BMC, and the ordinary one takes nearly all of its 60 s.
_PATIENCE = {"ordinary": {"pcmk_off_timeout": 300}, "slow": {"pcmk_off_timeout": 300, "ipmitool_timeout": 4}}

# Pacemaker may reboot the machine that it runs on, so it gets neither sysrq nor the right to call reboot(2).
_BOOT = """
set -e
hostname "node$1"
for each in /run /dev/shm /var/log /var/lib/pacemaker /var/lib/corosync /etc/corosync; do
  mount -t tmpfs none $each
done
[ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
mount --bind "$2" /mnt
cp /mnt/corosync.conf /etc/corosync
install -d -o hacluster -g haclient /var/lib/pacemaker/cib /var/lib/pacemaker/pengine /var/log/pacemaker
echo
read -r address
ip link set lo up
ip address add "$address" dev eth0
ip link set eth0 up
exec setpriv --bounding-set -sys_boot sh -c 'corosync && pacemakerd' >/mnt/log 2>&1
"""


def measure(runs: int, preset: str = "") -> list[float]:
    """Seconds from a node's death until its resource has started on another. `preset` is the speed of its BMC."""
    if os.geteuid() or not all(shutil.which(each, path=_ENVIRONMENT["PATH"]) for each in _PROGRAMS):
        raise FencingError("the Pacemaker peer needs root, and the Debian packages in benchmarks/debian-packages.txt")
    with tempfile.TemporaryDirectory() as home:
        command = [*_CONTAINED, sys.executable, "-m", __name__, home, str(runs), preset]
        process = Process(command, Path(home, "log"), _ENVIRONMENT | {"PYTHONPATH": str(Path(__file__).parents[2])})
        try:
            until(lambda: process.returncode is not None, "the Pacemaker peer to finish", 600 * runs)
        finally:
            process.kill()
        last = process.log().strip().rpartition("\n")[2]
        if process.returncode:
            raise FencingError(f"the Pacemaker peer failed: {last}")
        return list(json.loads(last))


class _Node:
    def __init__(self, number: int, home: Path, bmcs: BmcSimulator) -> None:
        self.number, self.name = number, f"node{number}"
        self.bmc: Machine = bmcs.add(self.name, protocols=["ipmi"], host=f"{_NETWORK}.254")
        self._disk = home / self.name
        self._disk.mkdir()
        (self._disk / "corosync.conf").write_text(_corosync_conf())
        self._boots = 0
        self._boot()
        self.bmc.on_power_change(lambda on: self._boot() if on else self.die())

    @property
    def has_resource(self) -> bool:
        return (self._disk / "state").exists()

    def die(self) -> None:
        self._kernel.kill()
        self._kernel.wait()
        (self._disk / "state").unlink(missing_ok=True)

    def run(self, *command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        pid = self._kernel.pid
        enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", f"--pid=/proc/{pid}/ns/pid_for_children"]
        return subprocess.run([*enter, *command], input=stdin, capture_output=True, text=True, env=_ENVIRONMENT)

    def _boot(self) -> None:
        self._boots += 1
        command = [*_CONTAINED, "--uts", "--ipc", "sh", "-c", _BOOT, "boot", str(self.number), str(self._disk)]
        pipe = subprocess.PIPE
        kernel = self._kernel = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=_ENVIRONMENT, cwd="/")
        assert kernel.stdin and kernel.stdout
        if not kernel.stdout.readline():
            raise FencingError(f"{self.name} could not set up its namespaces")
        port, address = f"{self.name}-{self._boots}", f"02:00:00:00:00:0{self.number}"
        _ip(f"link add {port} up master switch type veth peer name eth0 address {address} netns {kernel.pid}")
        print(f"{_NETWORK}.{self.number}/24", file=kernel.stdin, flush=True)


def _ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def _corosync_conf() -> str:
    nodes = "".join(f"node {{\nnodeid: {n}\nname: node{n}\nring0_addr: {_NETWORK}.{n}\n}}\n" for n in _NODES)
    return (
        "totem {\nversion: 2\ncluster_name: peer\n}\nquorum {\nprovider: corosync_votequorum\n}\n"
        f"logging {{\nto_syslog: no\n}}\nnodelist {{\n{nodes}}}\n"
    )


def _primitive(name: str, agent: str, **settings: object) -> str:
    pairs = "".join(f'<nvpair id="{name}-{key}" name="{key}" value="{value}"/>' for key, value in settings.items())
    attributes = f'<instance_attributes id="{name}-settings">{pairs}</instance_attributes>'
    return f'<primitive id="{name}" {agent}>{attributes}</primitive>'


def _configure(nodes: list[_Node], preset: str) -> None:
    devices = "".join(
        _primitive(
            f"fence-{node.name}",
            'class="stonith" type="fence_ipmilan"',
            ip=node.bmc.host,
            ipport=node.bmc.port("ipmi"),
            lanplus=1,
            username=node.bmc.username,
            password=node.bmc.password,
            pcmk_host_list=node.name,
            **_PATIENCE.get(preset, {}),
        )
        for node in nodes
    )
    workload = _primitive("workload", 'class="ocf" provider="pacemaker" type="Dummy"', state="/mnt/state")
    for done in (
        nodes[0].run("crm_attribute", "--name=stonith-action", "--update=off"),
        nodes[0].run(
            "cibadmin", "--replace", "--scope=resources", "-p", stdin=f"<resources>{devices}{workload}</resources>"
        ),
    ):
        if done.returncode:
            raise FencingError(f"Pacemaker refused its configuration: {' '.join(done.stderr.split())}")


def _settled(nodes: list[_Node]) -> bool:
    status = nodes[0].run("crm_mon", "--one-shot", "--output-as=xml").stdout
    return status.count('online="true"') == len(nodes) and 'with_quorum="true"' in status


def _one_death(nodes: list[_Node], preset: str) -> float:
    until(lambda: _settled(nodes), "Pacemaker's nodes to join", pause=1)
    nodes[0].run("crm_resource", "--wait", "--timeout=120s")
    victim = until(lambda: next((node for node in nodes if node.has_resource), None), "the resource to start")
    if preset:
        victim.bmc.set_faults(preset=preset)
    died = time.monotonic()
    victim.die()
    until(lambda: any(node.has_resource for node in nodes), "Pacemaker to move the resource", 360, pause=0.01)
    took = time.monotonic() - died
    if victim.bmc.on:
        raise FencingError(f"Pacemaker moved the resource, and did not switch {victim.name} off")
    victim.bmc.switch_on()
    return took


def _main(home: Path, runs: int, preset: str) -> None:
    _ip("link set lo up")
    _ip("link add switch address 02:00:00:00:00:fe up type bridge")
    _ip(f"address add {_NETWORK}.254/24 dev switch")
    with BmcSimulator() as bmcs:
        nodes = [_Node(number, home, bmcs) for number in _NODES]
        until(lambda: _settled(nodes), "Pacemaker to start", pause=1)
        _configure(nodes, preset)
        print(json.dumps([_one_death(nodes, preset) for _ in range(runs)]))


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("this runs only in namespaces of its own: use `python -m benchmarks death`")
    _main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
