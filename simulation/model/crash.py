"""Crash kernels. As the notifier does, each follows the instructions that the real agent has left on its disk."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from fencing.agent import crashes
from fencing.api import agent_lease
from fencing.api.agent_lease import AgentLease
from fencing.api.objects import Lease
from fencing.controller.core.runtime.steps import Operate
from simulation.model.agent import AgentHost
from simulation.model.base import NAMESPACE, Base
from simulation.model.machine import Boot, Machine
from simulation.model.power import Device

_WATCHDOG_TIMEOUT = 4


class CrashKernels:
    def __init__(self, base: Base, hosts: Mapping[str, AgentHost]) -> None:
        self._base, self._clock, self._hosts = base, base.clock, hosts
        base.interrupted.append(self._interrupted)

    def panic(self, machine: Machine, boot_time: float | None = None, dump_time: float | None = None) -> None:
        """The watchdog runs on. A panic in a crash kernel ends its dump."""
        base, old = self._base, machine.boot
        if old is None or not (old.up or old.hung):
            return
        base.trace.note(machine.name, "panics")
        old.up, old.kubelet = False, None
        kernel = machine.boot = Boot(f"{old.id}-crash", hung=True)
        base.stopped(machine)
        boot_time = base.between(0.5, 5.0) if boot_time is None else boot_time
        dump_time = dump_time or base.random.choice((base.between(2.0, 15.0), base.between(15.0, 50.0), math.inf))
        if not old.id.endswith("-crash"):
            self._clock.after(boot_time, self._run, machine, kernel, self._clock.now + boot_time, dump_time)

    def notice_of(self, name: str) -> str:
        return self._instructions(name).get("notice", "")

    def send(self, name: str, notice: str) -> None:
        """To every other agent, from a place that reaches them all."""
        for other, host in self._hosts.items():
            if other != name:
                self._clock.after(self._base.network.delay(), host.receive_notice, notice)

    def plant(self, witness: str, name: str, notice: str) -> None:
        """A witness reports a notice that it should have refused."""
        api = self._base.api
        if lease := api.get(Lease, f"{NAMESPACE}/{agent_lease.lease_name(witness)}"):
            report = replace(AgentLease.parse(lease).report, crash_notices={name: notice})
            api.put(lease, agent_lease.with_report(lease, report), "")

    def _instructions(self, name: str) -> dict[str, str]:
        disk = self._hosts[name].disk if self._hosts else None
        lines = crashes.instructions(disk, "watchdog").splitlines() if disk else []
        return {key: value for key, _, value in (line.partition(" ") for line in lines)}

    def _run(self, machine: Machine, kernel: Boot, began: float, dump_time: float) -> None:
        if machine.boot is not kernel:
            return
        kernel.networked, said, elapsed = True, self._instructions(machine.name), self._clock.now - began
        if elapsed >= dump_time:
            self._base.reached["a crash dump was finished"] += 1
            machine.reset("its crash kernel, whose dump is finished")
            return
        if elapsed < int(said.get("seconds", 0)):
            own = self._hosts[machine.name]
            if "watchdog" in said:
                own.watchdog.arm(_WATCHDOG_TIMEOUT)
            for name in own.disk.assignment.members if own.disk and own.disk.assignment else ():
                self._base.network.datagram(machine.name, name, self._hosts[name].receive_notice, said["notice"])
        self._clock.after(1.0, self._run, machine, kernel, began, dump_time)

    def _interrupted(self, step: Operate, device: Device) -> None:
        if device.fault != "deaf":
            self.panic(device.machine)
