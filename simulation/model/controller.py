"""One controller process: the real engine, and the real election, inside a model of their threads."""

import math
from collections.abc import Callable, Generator, Mapping
from typing import Any, assert_never

from msgspec.structs import replace

from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.controller.core.engine import Engine
from fencing.controller.core.health.devices import outdated
from fencing.controller.core.reconcilers import reconcilers
from fencing.controller.core.runtime import events, steps
from fencing.controller.core.runtime.context import Settings
from fencing.controller.core.runtime.steps import Job
from fencing_drivers import EventLog, Outcome
from simulation.model import inquiries, power
from simulation.model.base import NAMESPACE, Base, Hook
from simulation.model.clock import EPOCH, TICK, Violation
from simulation.model.election import Election
from simulation.model.network import OUTSIDE
from simulation.model.requests import carry_out
from simulation.model.watch import Watch

CLOCK_ERROR = 1.0  # of each controller's time of day
CLOCKS_DIFFER = 2 * CLOCK_ERROR  # a new leader takes some waits from stored times, which were another controller's
NO_CRASH = "no decision raises"
REQUEST_TIMEOUT = 5.0
LATEST_LANDING = 20.0


class Controller:
    def __init__(
        self, base: Base, name: str, place: str, peers: list["Controller"], devices: Mapping[str, power.Device]
    ) -> None:
        self._base, self._clock, self._network = base, base.clock, base.network
        self._peers, self._devices = peers, devices
        self.name, self.place = name, place
        self.alive, self.paused = True, False
        self.started, self.elected = base.clock.now, math.inf
        self.engine = Engine(
            Settings(NAMESPACE, "" if place == OUTSIDE else place, new_key=base.new_key), reconcilers(base.methods)
        )
        self.watches = {scope: self._watch(scope) for scope in self.engine.cache.scopes}
        self._wall = EPOCH + base.between(-CLOCK_ERROR, CLOCK_ERROR)
        self.ran, self.collects = Hook(), Hook()  # after each run of its engine; with each Collect job
        self._timer = math.inf
        self._backlog: list[tuple[bool, Callable[..., None], tuple[Any, ...]]] = []
        self.election = Election(base, self)
        peers.append(self)

    @property
    def term(self) -> str:
        return self.election.candidate.term if self.alive else ""

    def leads(self, term: str) -> bool:
        return self.alive and self.election.candidate.leads(term, self._clock.now)

    def told(self, scope: Scope) -> int:
        """The version up to which its engine has been told of every change in the scope."""
        return self.watches[scope].told

    # What can happen to the process

    def crash(self) -> None:
        if self.alive:
            self._base.trace.note(self.name, "crashes")
            self._end()

    def stop(self) -> None:
        if self.alive and not self.paused:
            self._base.trace.note(self.name, "stops")
            self._end()
            self.election.resign()

    def pause(self, seconds: float) -> None:
        if self.alive and not self.paused:
            self._base.trace.note(self.name, f"pauses for {seconds:.1f} s")
            self.paused = True
            self._clock.after(seconds, self._resume)

    def _end(self) -> None:
        self.alive = False
        self._peers.remove(self)
        self.election.close()
        for watch in self.watches.values():
            watch.close()

    def _resume(self) -> None:
        self.paused = False
        backlog, self._backlog = self._backlog, []
        # Its threads wake in any order, though each watch keeps its own.
        ranks = [self._base.random.random() for _ in backlog]
        watches = self._base.random.random()
        for _, (_, action, arguments) in sorted(
            zip(ranks, backlog, strict=True), key=lambda each: watches if each[1][0] else each[0]
        ):
            self.do(action, *arguments)

    def in_order(self, action: Callable[..., None], *arguments: Any) -> None:
        """As `do`, for what a watch delivers."""
        if self.paused:
            self._backlog.append((True, action, arguments))
        elif self.alive:
            action(*arguments)

    def do(self, action: Callable[..., None], *arguments: Any) -> None:
        """Runs it inside the process: later if that is paused, and never if it is dead."""
        if self.paused:
            self._backlog.append((False, action, arguments))
        elif self.alive:
            action(*arguments)

    # The engine's loop

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.Elected | events.Deposed):
            self._timer = math.inf
        self.engine.handle(event, self._clock.now)
        self._run()

    def _run(self) -> None:
        now = self._clock.now
        for job in self.engine.run(now, self._wall + now):
            self._start(job)
        if self.ran:
            self.ran()
        if (timer := self.engine.next_timer) < self._timer:
            self._timer = timer
            self._clock.after(timer - now + TICK, self.do, self._ring, timer)

    def _ring(self, timer: float) -> None:
        if timer == self._timer:
            self._timer = math.inf
            self._run()

    def _start(self, job: Job) -> None:
        step = job.step
        if isinstance(step, steps.Announce):
            return
        if isinstance(step, steps.Request):
            self._request(job)
        elif isinstance(step, steps.Operate):
            self._base.decided(self, job)
            self._advance(job, self._resolve_and_call(job, step))
        elif isinstance(step, steps.ReadLog):
            takes, log = self._read_log(step)
            self._reply(takes, events.Answered(job, log))
        elif isinstance(step, steps.Knock):
            takes, answered = inquiries.knock(self._base, self.place, step)
            self._reply(takes, events.Answered(job, answered))
        elif isinstance(step, steps.Renew):
            self.election.renew_now()
        elif isinstance(step, steps.StartWatch):
            self.watches[step.scope] = self._watch(step.scope)
        elif isinstance(step, steps.StopWatch):
            self.watches.pop(step.scope).close()
        elif isinstance(step, steps.Collect):
            self.collects(job)
        elif isinstance(step, steps.HandOver):
            self.election.hand_over()
        elif isinstance(step, steps.Crashed):
            raise Violation(NO_CRASH, f"the task {job.task} raised {step.error!r}") from step.error
        else:
            assert_never(step)

    # Watches

    def _watch(self, scope: Scope) -> Watch:
        return Watch(self._base, scope, self.place, self._deliver)

    def _deliver(self, watch: Watch, changes: list[Change]) -> None:
        self.in_order(self._told, watch, changes)

    def _told(self, watch: Watch, changes: list[Change]) -> None:
        if watch.closed:
            return
        for change in changes:
            self.engine.handle(change, self._clock.now)
        last = changes[-1]
        if isinstance(last, Seen | Gone):
            watch.told = int(last.obj.metadata.resource_version)
        elif isinstance(last, Listed):
            watch.told = last.version
        self._run()
        if self.engine.cache.synced:
            self.election.start()

    # API steps

    def _request(self, job: Job) -> None:
        base, network = self._base, self._network
        if not self.leads(job.term):
            self._reply(0.0, events.Done(job, error="this controller no longer leads"))
            return
        base.decided(self, job)
        mishap = base.random.randrange(4) if network.mishaps and base.random.random() < network.mishaps else None
        if mishap == 0:
            self._reply(network.delay(), events.Done(job, error="429 Too Many Requests", retry_after=1.0))
        elif mishap == 1:
            base.reached["write lands after its time-out"] += 1
            self._reply(REQUEST_TIMEOUT, events.Done(job, error="timed out"))
            self._clock.after(base.between(REQUEST_TIMEOUT, LATEST_LANDING), self._arrive, job, None)
        else:
            to_node = isinstance(job.step, steps.PatchNode | steps.SetConditions)
            hang = sum(webhook.delay for webhook in base.api.webhooks) if to_node else 0.0
            self._clock.after(network.delay() + hang, self._arrive, job, mishap is None)

    def _arrive(self, job: Job, reply_arrives: bool | None) -> None:
        """With `reply_arrives` None, the client has given up already."""
        base, step, done = self._base, job.step, None
        if self._network.reaches_api(self.place):
            pods = getattr(step, "pods", ())
            if len(pods) > 1 and not (reply_arrives and self.alive):
                job = replace(job, step=replace(step, pods=base.random.sample(pods, base.random.randint(1, len(pods)))))
            if isinstance(step, steps.DeletePods) and not reply_arrives and base.random.random() < 0.3:
                base.api.half_delete(step.pods[0], job)
            else:
                done = carry_out(base.api, job)
        if done and reply_arrives:
            self._reply(self._network.delay(), done)
        elif reply_arrives is not None:
            base.reached["reply lost"] += done is not None
            self._reply(base.random.choice((0.01, REQUEST_TIMEOUT)), events.Done(job, error="no reply"))

    def _reply(self, delay: float, event: events.Event) -> None:
        self._clock.after(delay, self.do, self.handle, event)

    # Power steps

    def _device_of(self, step: steps.Operate) -> power.Device:
        """Raises `ValueError` if its address does not resolve."""
        host = step.device.resolve(step.node_metadata, step.provider_id)[0].partition("//")[2].lower()
        if host == power.KUBELETS_CHOICE:
            raise Violation("5 right machine", f"the login of {step.device.name} goes where a kubelet chose")
        device = self._devices[host.removeprefix(power.EMPTY)]
        return device.empty_outlet if host.startswith(power.EMPTY) else device

    def _resolve_and_call(self, job: Job, step: steps.Operate) -> Generator[float, None, Outcome]:
        try:
            device = self._device_of(step)
        except ValueError as error:
            yield 0.0
            return Outcome(error=str(error), cause="BadConfig")
        return (yield from self._call(job, device))

    def _read_log(self, step: steps.ReadLog) -> tuple[float, EventLog]:
        try:
            return inquiries.read_log(self._base, self._device_of(step.read), step)
        except ValueError as error:
            return 0.0, EventLog(error=str(error))

    def _call(self, job: Job, device: power.Device) -> Generator[float, None, Outcome]:
        def sent(order: power.Order) -> None:
            what = "a shutdown" if order.graceful else "On" if order.on else "Off"
            self._base.trace.note(job.term, f"sends {what} to {device.name}")
            self._base.commanded(self, job, device, order)
            device.obey(order)

        def permitted() -> bool:
            assert isinstance(job.step, steps.Operate)
            return self.leads(job.term) and not outdated(self.engine.cache, job.step)

        if isinstance(job.step, steps.Operate) and job.step.operation == "interrupt":
            return power.interrupt(self._base, job.step, device, permitted)
        return power.call(self._base, job, device, permitted, sent)

    def _advance(self, job: Job, call: Generator[float, None, Outcome]) -> None:
        try:
            self._clock.after(next(call), self.do, self._advance, job, call)
        except StopIteration as end:
            self._reply(0.0, events.Powered(job, end.value))
