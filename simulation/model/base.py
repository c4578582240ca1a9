"""What every part of the model shares: the clock, the dice, the network, the API server and the record of the run."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from fencing.api.witness_keys import KeyPair
from fencing.controller.core.methods.method import Method
from simulation.model.api import Api
from simulation.model.clock import Clock
from simulation.model.network import Network
from simulation.model.trace import Trace

NAMESPACE = "node-fencing"


class Hook(list[Callable[..., None]]):
    """A moment that the rules and the faults can watch."""

    def __call__(self, *arguments: Any) -> None:
        for listener in self:
            listener(*arguments)


class Base:
    def __init__(self, random: Random, latency: float, methods: Sequence[Method]) -> None:
        self.random, self.methods = random, methods
        self._keys = 0
        self.clock = Clock()
        self.api = Api(self.clock)
        self.network = Network(self.clock, random, latency)
        self.trace = Trace(self.clock)
        self.reached: Counter[str] = Counter()
        self.machines_by_address: dict[str, Any] = {}
        self.elected = Hook()  # the controller
        self.decided = Hook()  # the controller, and a job that its engine has just handed out
        self.commanded = Hook()  # the controller, the job, the device, and the order that it was sent
        self.obeyed = Hook()  # the device, and the shutdown or Off that is about to cut what was on
        self.switched_on = Hook()  # the machine, and its switch
        self.was_read = Hook()  # the job, the device, and the power that it reported
        self.interrupted = Hook()  # the step, and the device that has been sent an NMI
        self.booted = Hook()  # the machine
        self.stopped = Hook()  # the machine, whose boot has ended

    def new_key(self) -> KeyPair:
        self._keys += 1
        return KeyPair(f"secret-{self._keys}", f"key-{self._keys}")

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.random.random()
