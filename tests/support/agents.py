"""Agents' state machines on a virtual clock, each with a Lease, a disk and a watchdog that a test can spoil."""

import itertools
import math
from collections import deque

from msgspec.structs import replace

from fencing.agent.effects import Discard, Exit, Read, Save, Trouble
from fencing.agent.feeder import Feeder, Unusable
from fencing.agent.protocol import Agent, Identity
from fencing.api.agent_lease import AgentLease, Assignment
from fencing.api.witness import CONTROLLER, Poll, Revocation, Send
from fencing.api.witness_keys import KeyPair

ISOLATION, TIMEOUT = 20.0, 10
STEP = 0.05
_numbers = itertools.count(1)


def new_key():
    number = next(_numbers)
    return KeyPair(f"secret-{number}", f"public-{number}")


class Timer:
    """A watchdog. `refusal` makes it unusable, and `rounds_to` makes it choose its own time-out."""

    def __init__(self, clock):
        self._clock = clock
        self.deadline, self.timeout, self.refusal, self.rounds_to = math.inf, 0, "", 0

    @property
    def running(self):
        return self.deadline != math.inf

    def inspect(self):
        if self.refusal:
            raise Unusable(self.refusal)
        return "hardware"

    def arm(self, timeout):
        self.timeout = self.rounds_to or timeout
        self.feed()
        return self.timeout

    def feed(self):
        self.deadline = self._clock() + self.timeout

    def disarm(self):
        self.deadline = math.inf


class Host:
    """`api` is None, or the `Trouble` that every request meets. With `loses_replies`, writes land unanswered."""

    def __init__(self, group, name):
        self.group, self.name = group, name
        self.boot_id = f"{name}-boot-1"
        self.timer = Timer(lambda: group.now)
        self.lease = self.disk = self.api = self.reset_at = None
        self.side = 0
        self.loses_replies = self.refuses_writes = self.disk_fails = False
        self.writes = self.reads = self.discards = 0
        self.start()

    def start(self):
        self.agent = Agent(Identity(self.name, self.boot_id, "127.0.0.1:1"), self.disk, self.group.now, new_key)
        self._feeder, self._state = Feeder(self.timer, lambda: self.group.now), None
        self.do(self.agent.tick)

    def crash(self):
        self.agent = None

    def terminate(self):
        self.do(self.agent.stop)

    def reboot(self):
        self.boot_id += "+"
        self.timer.disarm()
        self.reset_at = None
        self.start()

    def change(self, **fields):
        self.lease = replace(self.lease, resource_version=str(next(_numbers)), **fields)

    def do(self, step, *args):
        agent = self.agent
        for effect in step(self.group.now, *args):
            self.group.pending.append((self, agent, effect))

    def step(self):
        if self.group.now > self.timer.deadline:
            self.agent, self.reset_at = None, self.timer.deadline
            self.timer.disarm()
        if self.agent and self.group.now >= self.agent.wake_at:
            self.do(self.agent.tick)
        if self.agent and (state := self._feeder.step(self.agent.order)) != self._state:
            self._state = state
            self.do(self.agent.watchdog_changed, state)

    def carry_out(self, effect):
        if isinstance(effect, Save):
            self.disk = self.disk if self.disk_fails else effect.memory
            self.do(self.agent.saved, effect.edition, "its disk is full" if self.disk_fails else "")
        elif isinstance(effect, Exit):
            self.agent = None
        elif isinstance(effect, Discard):
            self.discards += 1
        elif isinstance(effect, Read):
            self.reads += 1
            self.do(self.agent.api_answered, self.api or self.lease or Trouble.GONE)
        else:
            self.do(self.agent.api_answered, self.api or self._write(effect))

    def _write(self, write):
        if self.refuses_writes:
            return Trouble.UNREACHABLE
        if (write.uid, write.resource_version) != (
            (self.lease.uid, self.lease.resource_version) if self.lease else ("", "")
        ):
            return Trouble.CONFLICT
        self.lease = self.lease or AgentLease(self.name, f"uid-{next(_numbers)}", "", write.report)
        self.change(report=write.report, suspended=False)
        self.writes += 1
        if self.loses_replies:
            self.api = Trouble.UNREACHABLE
        return self.api or self.lease


class Group:
    """Hosts named a, b, c and so on, in one group. `statuses` has what they have told the controller."""

    def __init__(self, size, **assignment):
        self.now = 1000.0
        self.pending = deque()
        self.statuses, self.sent = [], []
        self.hosts = {name: Host(self, name) for name in "abcdefghij"[:size]}
        self.run(1)
        self.assign(list(self.hosts), **assignment)
        self.run(8)

    def __iter__(self):
        return iter(self.hosts.values())

    def assign(self, names, **fields):
        fields = {"isolation_timeout": ISOLATION, "watchdog_timeout": TIMEOUT, "controller_keys": ("one",), **fields}
        for name in names:
            members = tuple(other for other in names if other != name)
            self.hosts[name].change(assignment=Assignment(group="group", members=members, **fields))

    def cut_off(self, *hosts):
        """From the API server and from the other hosts, but not from each other."""
        for host in hosts:
            host.side, host.api = hosts, Trouble.UNREACHABLE

    def set_api(self, trouble):
        for host in self:
            host.api = trouble

    def poll(self, host, revoked=None):
        revocation = revoked and Revocation(revoked.name, revoked.lease.uid, revoked.boot_id)
        if host.agent:
            host.do(host.agent.received, CONTROLLER, Poll("session", next(_numbers), self.now, "", revocation), "route")
        self._deliver()

    def collect(self, revoked, *witnesses):
        """Those that acknowledge the revocation."""
        self.statuses.clear()
        for witness in witnesses:
            self.poll(witness, revoked)
        return {name for name, status in self.statuses if status.acknowledged}

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.now += STEP
            for host in self:
                host.step()
            self._deliver()

    @property
    def reset(self):
        return [host.name for host in self if host.reset_at]

    def _deliver(self):
        while self.pending:
            host, agent, effect = self.pending.popleft()
            if agent is not host.agent:
                continue
            if not isinstance(effect, Send):
                host.carry_out(effect)
            elif effect.to == CONTROLLER:
                self.statuses.append((host.name, effect.message))
            elif (
                (receiver := self.hosts[effect.to]).agent
                and receiver.side == host.side
                and receiver.agent.memory.assignment
            ):
                self.sent.append((host.name, effect))
                receiver.do(receiver.agent.received, host.name, effect.message)
