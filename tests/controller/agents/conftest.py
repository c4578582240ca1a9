"""A leader's engine and monitor on a virtual clock, with scripted machines on the other side."""

import itertools
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from fencing.api import agent_lease, keys, objects
from fencing.api.agent_lease import AgentLease, Report
from fencing.api.changes import Bookmark, Gone, Listed, Seen
from fencing.api.objects import Lease, Meta, Node
from fencing.api.policy import FencingPolicy, PolicySpec, Triggers
from fencing.api.witness import Send, Sighting, Status
from fencing.controller.core.agents import groups
from fencing.controller.core.agents import keys as controller_keys
from fencing.controller.core.agents.monitor import Probe, monitor_of
from fencing.controller.core.engine import Engine
from fencing.controller.core.health import device_status, node_health
from fencing.controller.core.runtime import events, steps
from fencing.controller.core.runtime.cache import LEASES
from fencing.controller.core.runtime.context import Settings
from tests.support.agents import new_key

NAMESPACE = "node-fencing"
RECONCILERS = (
    node_health.RECONCILER,
    groups.ROSTER,
    controller_keys.RECONCILER,
    groups.GROUPS,
    groups.ASSIGNMENTS,
    device_status.RECONCILER,  # the snapshot needs its kind
)


@dataclass
class Machine:
    agent: bool = True
    kernel: bool = True
    probed: bool = True  # whether the controller's TCP reaches it
    polled: bool = True  # and its UDP
    heard: float = 0.0
    api_lost_at: float | None = None


class Leader:
    """Its writes all succeed. `quiet` has what the monitor last said of each node."""

    def __init__(self):
        self.now = 1000.0
        self.machines, self.quiet, self.events, self.written, self.polls = {}, {}, [], [], []
        self._numbers = itertools.count(1)
        self._failing = []
        self.engine = None
        self.restart()
        self.set_policy()

    def restart(self):
        old, self.engine = self.engine, Engine(Settings(NAMESPACE, new_key=new_key), RECONCILERS)
        for scope in self.engine.cache.scopes:
            objects = list(old.cache.tables[scope].objects.values()) if old else []
            self.engine.handle(Listed(scope, objects, next(self._numbers)), self.now)
        self.quiet.clear()
        self.elect()

    @property
    def monitor(self):
        return monitor_of(self.engine.context)

    def elect(self):
        self.engine.handle(events.Elected(f"term-{next(self._numbers)}"), self.now)

    def put(self, obj):
        version = str(next(self._numbers))
        obj = replace(obj, metadata=replace(obj.metadata, resource_version=version, uid=obj.uid or obj.key))
        self.engine.handle(Seen(self.engine.cache.scope_of(obj), obj), self.now)
        return obj

    def delete(self, obj):
        obj = replace(obj, metadata=replace(obj.metadata, resource_version=str(next(self._numbers))))
        self.engine.handle(Gone(self.engine.cache.scope_of(obj), obj), self.now)

    def set_policy(self, **spec):
        spec = PolicySpec(**{"triggers": Triggers(machine_silent="3s"), **spec})
        self.put(FencingPolicy(Meta("default", generation=next(self._numbers)), spec))

    def add(self, names):
        for name in names:
            self.machines[name] = Machine()
            status = objects.NodeStatus(
                node_info=objects.NodeInfo("boot"), addresses=(objects.NodeAddress("InternalIP", "127.0.0.1"),)
            )
            self.put(Node(Meta(name), status=status))
            report = Report(boot_id="boot", address="127.0.0.1:9741", keys=(f"key-of-{name}",))
            self.put(agent_lease.with_report(Lease(Meta(agent_lease.lease_name(name), NAMESPACE)), report))
        self.run(2)

    def lease(self, name):
        return self.engine.cache.leases.get(f"{NAMESPACE}/{agent_lease.lease_name(name)}")

    def assignment(self, name):
        return AgentLease.parse(self.lease(name)).assignment

    def report(self, name, **changes):
        lease = self.lease(name)
        self.put(agent_lease.with_report(lease, replace(AgentLease.parse(lease).report, **changes)))

    def secret(self):
        return self.engine.cache.all(objects.Secret).get(f"{NAMESPACE}/{keys.CONTROLLER_KEYS_SECRET}")

    def kill(self, *names):
        for name in names:
            self.machines[name].agent = self.machines[name].kernel = False

    def silence(self, name):
        """For how long the machine is said to be silent, on evidence that is enough for a fence."""
        quiet = self.quiet.get(name)
        return quiet.through - quiet.since if quiet and not quiet.needs_late_heartbeat else 0.0

    def run(self, seconds, step=0.05):
        for _ in range(round(seconds / step)):
            self.now += step
            self._decide()
            self._report_the_missing()
            due = [probe for probe in self._failing if probe.sent + probe.timeout <= self.now]
            self._failing = [probe for probe in self._failing if probe not in due]
            for probe in due if self.monitor else ():
                self._carry_out(self.monitor.probed(self.now, probe, False))
            if self.monitor and self.monitor.wake_at <= self.now:
                self._carry_out(self.monitor.tick(self.now))

    def _decide(self):
        self.engine.handle(Bookmark(LEASES, next(self._numbers)), self.now)
        while jobs := self.engine.run(self.now, self.now):
            for job in jobs:
                match job.step:
                    case steps.Crashed(error):
                        raise error
                    case steps.Create(obj) | steps.Update(obj):
                        self.written.append(self.put(obj))
                        self.engine.handle(events.Done(job), self.now)
                    case steps.Delete(obj):
                        self.delete(obj)
                        self.engine.handle(events.Done(job), self.now)
                    case steps.Relist(scope):
                        listed = Listed(scope, [], next(self._numbers))
                        self.engine.handle(events.Done(job, listed=listed), self.now)

    def _sighting(self, name):
        machine = self.machines[name]
        ago = self.now - machine.heard
        return Sighting(name, "boot", ago, ago > 0.5, self._api_lost_for(machine))

    def _api_lost_for(self, machine):
        return self.now - machine.api_lost_at if machine.api_lost_at else 0.0

    def _report_the_missing(self):
        for name, machine in self.machines.items():
            if machine.agent:
                machine.heard = self.now
            troubled = self.now - machine.heard > 0.5 or machine.api_lost_at
            if troubled and self.polls and round(self.now * 20) % 12 == 0 and self.lease(name):
                for witness in self.assignment(name).members:
                    self.say(witness, sighting=self._sighting(name))

    def say(self, name, **fields):
        machine = self.machines[name]
        if machine.agent and machine.polled and self.monitor:
            status = Status(self.polls[-1].message.session, "boot", next(self._numbers), **fields)
            self._carry_out(self.monitor.received(self.now, name, status) or [])

    def _carry_out(self, outputs):
        for output in outputs:
            if isinstance(output, Send):
                self.polls.append(output)
                poll, lost_for = output.message, self._api_lost_for(self.machines[output.to])
                sighting = self._sighting(poll.about) if poll.about else None
                self.say(output.to, echo=poll.sent, sighting=sighting, api_lost_for=lost_for)
            elif isinstance(output, events.AgentReached):
                self.engine.handle(output, self.now)
            elif not isinstance(output, Probe):
                self.events.append(output)
                self.engine.handle(output, self.now)
                self.quiet[output.node] = output if isinstance(output, events.Silent) else None
            elif self.machines[output.node].kernel and self.machines[output.node].probed:
                self._carry_out(self.monitor.probed(self.now, output, True))
            else:
                self._failing.append(output)


@pytest.fixture
def leader():
    return Leader()
