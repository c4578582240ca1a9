"""How long a confirmed Off takes: beside the ClusterLabs agents, for a whole rack, among dead BMCs, and on slow ones.

The simulator is a process of its own, as a BMC is. A call of ours starts with no session unless its row says otherwise.
The agents come from Debian's fence-agents and ipmitool.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.table import Row, at_most
from fencing.errors import FencingError
from fencing_drivers import Power
from fencing_drivers.switch import Switch
from fencing_simulator import BmcSimulator
from fencing_simulator.bmc.faults import PRESETS

RACK, SILENT = 100, 50
_PASSWORD = "password"
_AGENT_PATH = f"{os.defpath}:/usr/sbin"
_AGENTS = {"ipmi": ("fence_ipmilan", "lanplus=1"), "redfish": ("fence_redfish", "ssl_insecure=1")}
_NAMES = {"ipmi": "IPMI", "redfish": "Redfish over TLS"}
_COLD_TRIPS = {"ipmi": 6, "redfish": 2}
_NO_WAITS = ("power_wait=0", "stonith_status_sleep=0")
_Device = dict[str, Any]


def run(quick: bool) -> Iterable[Row]:
    for program in ("fence_ipmilan", "fence_redfish", "ipmitool"):
        if not shutil.which(program, path=_AGENT_PATH):
            raise FencingError(f"{program} is not installed. Install Debian's fence-agents and ipmitool")
    with _simulator() as machines:
        for protocol in _AGENTS:
            devices = [machine["devices"][protocol] for machine in machines]
            _timed_off(devices[0])  # a running controller has its libraries loaded
            yield from _beside_the_agent(protocol, devices[0], 2 if quick else 7)
            yield _whole_rack(protocol, devices[:RACK], 1 if quick else 5)
            yield from _among_the_silent(protocol, devices[0], devices[RACK:], 2 if quick else 7)
    yield from _on_slow_bmcs(1 if quick else 3)


def _on_slow_bmcs(runs: int) -> Iterator[Row]:
    """A read and then the Off, as in a fence. These BMCs mostly wait, so they run in this process, all at once."""
    cases = [(preset, protocol) for preset in PRESETS for protocol in _AGENTS]

    def fence(index: int, preset: str, protocol: str) -> tuple[float, float]:
        machine = simulator.add(f"worker-{index}", protocols=(protocol,), tls=True)
        machine.set_faults(preset=preset)
        with closing(Switch(machine.address(protocol), machine.options(protocol), machine.secret(protocol))) as switch:
            started, reading = time.perf_counter(), switch.read(30)
            read_at, outcome = time.perf_counter(), switch.set(Power.OFF, 30, after_read=True)
            if error := reading.error or outcome.error:
                raise FencingError(error)
            return (read_at - started) / PRESETS[preset]["slow"], time.perf_counter() - read_at

    with BmcSimulator() as simulator, ThreadPoolExecutor(len(cases) * runs) as pool:
        calls = [pool.submit(fence, index, *case) for index, case in enumerate(cases * runs)]
        results = [call.result() for call in calls]
    for index, (preset, protocol) in enumerate(cases):
        trips, seconds = map(list, zip(*results[index :: len(cases)], strict=True))
        what = f"{_NAMES[protocol]}, {preset} BMC"
        if preset == "slow":
            whole = [float(round(count)) for count in trips]
            yield at_most(f"Round trips to log in and read, {what}", whole, _COLD_TRIPS[protocol], "")
        yield at_most(f"Confirmed Off after a read, {what}", seconds, 12)


def _beside_the_agent(protocol: str, device: _Device, runs: int) -> Iterator[Row]:
    agent = _AGENTS[protocol][0]
    rounds = [
        (_timed_off(device), _agent_off(protocol, device), _agent_off(protocol, device, *_NO_WAITS))
        for _ in range(runs)
    ]
    ours, default, tuned = map(list, zip(*rounds, strict=True))
    yield Row(
        f"Confirmed Off, {_NAMES[protocol]}: our driver",
        ours,
        goal=f"a tenth of {agent} at its defaults, and no more than with no waits",
        met=median(ours) <= min(median(default) / 10, median(tuned)),
    )
    yield Row(f"Confirmed Off: {agent} at its defaults", default)
    yield Row(f"Confirmed Off: {agent} with its waits set to 0", tuned)


def _whole_rack(protocol: str, devices: list[_Device], runs: int) -> Row:
    samples = []
    for _ in range(runs):
        _set_all(devices, Power.ON)
        started = time.perf_counter()
        samples.append(_set_all(devices, Power.OFF) - started)
    what = f"{len(devices)} machines switched off together, {_NAMES[protocol]}"
    return Row(what, samples, goal="under 2 s", met=max(samples) < 2)


def _among_the_silent(protocol: str, healthy: _Device, silent: list[_Device], runs: int) -> Iterator[Row]:
    """The healthy BMC is asked last of all, and then again and again while the others wait and resend."""
    alone = median(_timed_off(healthy) for _ in range(3 * runs))
    at_once, meanwhile = [], []
    for _ in range(runs):
        _set(healthy, Power.ON)
        switches = [_switch(device) for device in silent]
        with ThreadPoolExecutor(len(silent)) as pool:
            started = time.perf_counter()
            calls = [pool.submit(switch.set, Power.OFF, 1) for switch in switches]
            at_once.append(max(0.0, _set(healthy, Power.OFF) - started - alone))
            slowest = _timed_off(healthy)
            while not all(call.done() for call in calls):
                slowest = max(slowest, _timed_off(healthy))
            meanwhile.append(max(0.0, slowest - alone))
        if any(call.result().cause != "Unreachable" for call in calls):
            raise FencingError("a BMC that should be silent has answered")
    what = f"Delay of a healthy BMC, {_NAMES[protocol]}"
    goal, met = "under 0.1 s", median(meanwhile) < 0.1
    yield Row(f"{what}: the longest while {len(silent)} silent ones are waited for", meanwhile, goal=goal, met=met)
    yield Row(f"{what}: asked together with {len(silent)} silent ones, and last", at_once)


def _switch(device: _Device) -> Switch:
    return Switch(device["address"], device["options"], device["secret"] | {"password": _PASSWORD})


def _set(device: _Device, want: Power) -> float:
    with closing(_switch(device)) as switch:
        return _confirmed(switch, want)


def _confirmed(switch: Switch, want: Power) -> float:
    """The moment at which the state was confirmed."""
    outcome, confirmed = switch.set(want, 30), time.perf_counter()
    if outcome.error or (want is Power.OFF and not outcome.sent):
        raise FencingError(outcome.error or "a machine was off already")
    return confirmed


def _set_all(devices: list[_Device], want: Power) -> float:
    """The moment at which the last was confirmed. The logouts come after it, as a controller keeps its sessions."""
    with ExitStack() as stack, ThreadPoolExecutor(len(devices)) as pool:
        switches = [stack.enter_context(closing(_switch(device))) for device in devices]
        return max(pool.map(lambda switch: _confirmed(switch, want), switches))


def _timed_off(device: _Device) -> float:
    _set(device, Power.ON)
    started = time.perf_counter()
    return _set(device, Power.OFF) - started


def _agent_off(protocol: str, device: _Device, *more: str) -> float:
    agent, needed = _AGENTS[protocol]
    port = device["address"].rpartition(":")[2]
    lines = ["action=off", "ip=127.0.0.1", f"ipport={port}", "username=admin", f"password={_PASSWORD}", needed, *more]
    _set(device, Power.ON)
    started = time.perf_counter()
    # The agents import a module of their own named `fencing`.
    done = subprocess.run(
        [agent], input="\n".join(lines), env={"PATH": _AGENT_PATH}, cwd="/", capture_output=True, text=True, timeout=60
    )
    took = time.perf_counter() - started
    if done.returncode or "Powered OFF" not in done.stdout:
        raise FencingError(f"{agent} did not switch the machine off: {done.stdout}{done.stderr}")
    return took


@contextmanager
def _simulator() -> Iterator[list[dict[str, Any]]]:
    rack = {
        "defaults": {"tls": True, "protocols": list(_AGENTS), "username": "admin", "password": _PASSWORD},
        "machines": [{"name": "healthy", "count": RACK}, {"name": "dead", "count": SILENT, "faults": {"silent": True}}],
    }
    with tempfile.TemporaryDirectory() as home:
        (file := Path(home, "rack.yaml")).write_text(json.dumps(rack))
        command = [sys.executable, "-m", "fencing", "simulate", "bmc", "-f", str(file), "-o", "json"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("FENCING_")}
        with (
            Path(home, "log").open("w+") as log,
            subprocess.Popen(
                [*command, "--control", f"{home}/control"], stdout=subprocess.PIPE, stderr=log, env=environment
            ) as process,
        ):
            try:
                assert process.stdout
                if not (ready := process.stdout.readline()):
                    raise FencingError(f"the simulator did not start: {Path(log.name).read_text()}")
                yield json.loads(ready)["machines"]
            finally:
                process.terminate()
