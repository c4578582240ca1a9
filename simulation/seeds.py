"""From one number to one run: its plan is played, and then everything must recover.

Most faults wait for the controller's next few writes and commands, since that is where the races are.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fencing.api.policy import PolicySpec
from fencing.controller.core.runtime.steps import MARKS, Job, Operate
from simulation.faults import Fault
from simulation.model.clock import Violation
from simulation.model.controller import Controller
from simulation.model.machine import Machine
from simulation.model.rolls import under_way
from simulation.plan import Plan, draw
from simulation.story import Story

_LONGEST_WAIT = 40.0
_LONGEST_FAULT = 50.0


class Result(NamedTuple):
    seed: int
    rule: str  # the check that failed, if any
    report: str
    reached: Counter[str]


def run(seed: int, *, whole_trace: bool = False) -> Result:
    plan = draw(seed)
    setup, story = plan.setup, Story(plan.chance, **plan.setup)
    try:
        Schedule(story, plan).play()
        story.recover()
    except Violation as violation:
        lines = story.trace.lines()
        shown = lines if whole_trace or len(lines) <= 60 else [f"... {len(lines) - 60} earlier lines", *lines[-60:]]
        return Result(
            seed, violation.rule, "\n".join([f"seed {seed}: {violation}", _told(setup), *shown]), story.reached
        )
    return Result(seed, "", f"seed {seed}: passed\n{_told(setup)}\n{story.trace}" if whole_trace else "", story.reached)


def _told(setup: dict[str, Any]) -> str:
    return (
        " ".join(f"{name}={value}" for name, value in setup.items() if name != "policy")
        + f" policy={_brief(setup['policy'])}"
    )


def _brief(policy: PolicySpec | None) -> str:
    return str(policy and msgspec.to_builtins(replace(policy, triggers=PolicySpec().triggers)))


class Schedule:
    def __init__(self, story: Story, plan: Plan) -> None:
        self._story, self._random, self._plan = story, story.random, plan
        self._focus = self._random.choice(list(story.machines))
        self._mends: list[tuple[str, Callable[[], object]]] = []
        self._steps_to_go = 0
        self._tasks = ("fence", MARKS, *plan.parts, *(["planned"] if "rolls" in plan.parts else []))

    def play(self) -> None:
        story, random, plan = self._story, self._random, self._plan
        if plan.harmless:
            story.stopped.append(self._must_not_stop)
        for fault in plan.before:
            self._strike(fault, lasting=random.random() < 0.5)
        self._strike(plan.cause, lasting=not plan.harmless and random.random() < 0.6)
        story.decided.append(self._count_step)
        for fault in plan.after:
            self._wait()
            self._strike(fault, lasting=random.random() < 0.2)
        self._wait()
        while self._mends:
            self._mend(self._mends[0])

    def _wait(self) -> None:
        """Until one of the controller's next steps, or a moment after it, or for a while."""
        story, random = self._story, self._random
        if self._plan.harmless or random.random() < 0.15:
            story.run(story.between(0.0, 25.0))
            return
        self._steps_to_go = random.randint(1, random.choice((4, 14)))
        troubled = story.network.troubled or not all(each.well for each in story.machines.values())
        story.run(_LONGEST_WAIT if troubled or story.unfinished or under_way(story) else 5.0)
        self._steps_to_go = 0
        story.run(random.choice((0.0, 1.0, 3.0)) * random.random() * story.network.latency)

    def _count_step(self, controller: Controller, job: Job) -> None:
        if job.task[0] in self._tasks and not (isinstance(job.step, Operate) and job.step.operation == "read"):
            self._steps_to_go -= 1
            if self._steps_to_go == 0:
                self._focus, self._story.clock.halted = job.task[1], True

    def _strike(self, fault: Fault, lasting: bool = False) -> None:
        story = self._story
        name = self._focus if self._random.random() < 0.8 else self._random.choice(list(story.machines))
        story.trace.note("FAULT", f"{fault.name} ({name})")
        story.reached[f"fault: {fault.name}"] += 1
        if mend := fault.strike(story, name):
            self._mends.append((fault.name, mend))
            if not lasting:
                story.clock.after(self._random.random() ** 2 * _LONGEST_FAULT, self._mend, self._mends[-1])

    def _mend(self, entry: tuple[str, Callable[[], object]]) -> None:
        if entry in self._mends:
            self._mends.remove(entry)
            self._story.trace.note("FAULT", f"ends: {entry[0]}")
            entry[1]()

    def _must_not_stop(self, machine: Machine) -> None:
        raise Violation("6 blind means idle", f"{machine.name} is stopped, though no fault has touched any node")
