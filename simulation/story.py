"""One scenario as a story: set a cluster up, let things happen, and read the trace. The rules hold throughout."""

from collections.abc import Callable
from random import Random
from typing import Any

from fencing.api.objects import Node
from simulation import rules
from simulation.model.admin import Admin
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.model.network import API
from simulation.model.setup import Setup
from simulation.recovery import Recovery

_SETTLING = 1.0


class Story(Cluster):
    """Takes the fields of `Setup`. It begins with a leader that has checked every device, and armed agents."""

    def __init__(self, seed: int = 0, **setup: Any) -> None:
        super().__init__(Setup(**setup), Random(seed))
        self.ledger = rules.enforce(self)
        self.admin = Admin(self)
        self.run(_SETTLING * (5 if self.agents else 1))

    @property
    def now(self) -> float:
        return self.clock.now

    @property
    def the_leader(self) -> Controller:
        assert self.leader is not None, "no controller leads"
        return self.leader

    def node(self, name: str) -> Node:
        return self.api.all(Node)[name]

    def run(self, seconds: float) -> None:
        self._explained(lambda: self.clock.run(seconds))

    def until(self, text: str, within: float = 300.0) -> None:
        """Runs to the very event that adds a line with this text to the trace."""
        self.trace.on_entry = lambda: setattr(self.clock, "halted", True)
        end, start = self.now + within, len(self.trace)
        try:
            while not any(text in line for line in self.trace.lines(start)):
                assert self.now < end, f"no line held {text!r} within {within:g} s:\n{self.trace}"
                start = len(self.trace)
                self.run(end - self.now)
        finally:
            self.trace.on_entry = None

    def api_outage(self, seconds: float) -> None:
        self.trace.note("api", f"is down for {seconds:g} s")
        self.clock.after(seconds, self.network.isolate(API))

    def recover(self) -> None:
        """Checks that every fence ends, and every node comes back. Mend the faults first."""
        self._explained(Recovery(self, self.ledger).run)

    def _explained(self, action: Callable[[], None]) -> None:
        try:
            action()
        except AssertionError as error:
            error.add_note(str(self.trace))
            raise
