"""The controller as a state machine: events go in, jobs come out.

The shell and the deterministic simulation drive the same engine. A standby keeps its snapshot warm and decides nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

from fencing.api import keys
from fencing.api.changes import Bookmark, Broken, Gone, Listed, Scope, Seen
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Object, Pod
from fencing.controller.core import census, events, steps
from fencing.controller.core.agenda import Agenda
from fencing.controller.core.memory import Eviction, Fetched, Memory
from fencing.controller.core.reconcilers import RECONCILERS
from fencing.controller.core.sight import Pulse, Sight
from fencing.controller.core.steps import Job, Task
from fencing.controller.core.view import SIGHT, Concern, Reconciler, Settings, View
from fencing.controller.core.world import LEASES, Table, World

FETCHED_KEPT = 120.0
_TAKE_OVER: Task = ("engine", "take-over")
_FENCES = Scope(NodeFence)


class Engine:
    def __init__(self, settings: Settings, reconcilers: Sequence[Reconciler] = RECONCILERS) -> None:
        self.settings = settings
        self._reconcilers = {reconciler.name: reconciler for reconciler in reconcilers}
        self._concerns: dict[type[Object], list[tuple[str, Concern]]] = {}
        for reconciler in reconcilers:
            for kind, concern in reconciler.concerns.items():
                self._concerns.setdefault(kind, []).append((reconciler.name, concern))
        self.world = World(settings.namespace, self._concerns, self._changed)
        self.sight = Sight()
        self.view: View | None = None  # None unless we lead
        self._pulses: dict[str, Pulse] = {}
        self._agenda = Agenda(())
        self._deciding = False
        self._jobs: list[Job] = []
        self._watchers: dict[Scope, dict[Task, None]] = {}
        self._watching: dict[Task, list[Scope]] = {}
        self._now = self._swept = self._renewal_asked = -math.inf

    @property
    def next_timer(self) -> float:
        return self._agenda.next_timer

    def handle(self, event: events.Event, now: float) -> None:
        self._now = now
        match event:
            case Seen() | Bookmark() | Gone():
                self.world.follow(event)
                if isinstance(event, Seen) and isinstance(event.obj, Node):
                    self._note_recovery(event.obj)
            case Listed():
                self.world.follow(event)
                self._wake_watchers(event.scope)
            case events.Renewed():
                self.sight.expect(event)
            case events.Done():
                self._done(event)
            case Broken():
                if event.scope.kind in (Lease, Node):
                    self.sight.lose(now)
            case events.Elected():
                self._change_term(Memory(event.term, now))
            case events.Deposed():
                self._change_term(None)
            case _:
                if self.view:
                    self._note(event, self.view.memory)
        if self.sight.catch_up(self.world.tables[LEASES].position, now):
            self._renewal_asked = -math.inf
            self._agenda.notify(SIGHT)

    def run(self, now: float, wall: float) -> list[Job]:
        """Decides every task that is due."""
        self._now = now
        if view := self.view:
            view.now = now
            # Sentences that hold a time must not change with the jitter between two clocks.
            if abs(wall - view.wall) > 0.5:
                view.wall_offset = wall - now
            while task := self._agenda.take(now):
                if task == _TAKE_OVER:
                    self._take_over(view)
                else:
                    self._decide(view, task)
            if now - self._swept > FETCHED_KEPT:
                self._swept = now
                fetched = view.memory.fetched
                view.memory.fetched = {key: each for key, each in fetched.items() if now - each.finished < FETCHED_KEPT}
                tried = view.memory.evictions
                view.memory.evictions = {uid: each for uid, each in tried.items() if now - each.finished < FETCHED_KEPT}
        jobs, self._jobs = self._jobs, []
        return jobs

    def _change_term(self, memory: Memory | None) -> None:
        for task in list(self._watching):
            self._watch(task, [])
        self.sight.lose(self._now)
        self._deciding = False
        self._agenda = Agenda([_TAKE_OVER[0], *self._reconcilers])
        self.view = View(self.settings, self.world, self.sight, self._pulses, memory) if memory else None
        if memory:
            self._agenda.wake(*_TAKE_OVER)

    def _take_over(self, view: View) -> None:
        """Safety rule 3: a new leader resumes from what was stored, so it lists the fences before it decides."""
        if not self.world.synced:
            self._agenda.wake_at(_TAKE_OVER, view.now + 0.05)
        elif step := view.list_since(_FENCES, view.memory.began):
            self._agenda.start(_TAKE_OVER, urgent=True)
            self._emit(_TAKE_OVER, step)
        else:
            unfinished = self.world.unfinished.values()
            view.memory.inherited = {fence.uid: fence.metadata.resource_version for fence in unfinished}
            view.memory.switched_before = {fence.uid for fence in unfinished if fence.status.commands}
            self._deciding = True
            for scope in self.world.scopes:
                for obj in self.world.tables[scope].objects.values():
                    self._wake_concerned(scope, None, obj)

    def _decide(self, view: View, task: Task) -> None:
        reconciler, agenda = self._reconcilers[task[0]], self._agenda
        view.begin(task, reconciler.urgent)
        try:
            step = reconciler.decide(view, task[1])
        except Exception as error:
            view.also(steps.Crashed(error))
            agenda.rest(task, view.now, at_least=1.0)
        else:
            if step is None:
                agenda.settle(task)
            elif agenda.start(task, view.urgent):
                self._emit(task, step)
        for side_step in view.side_steps:
            self._emit(task, side_step)
        if view.needs_echo and view.now - self._renewal_asked > 1.0:
            self._renewal_asked = view.now
            self._emit(task, steps.Renew())
        agenda.wake_at(task, view.wake_at)
        for topic in view.notices:
            agenda.notify(topic)
        for topic in view.topics:
            agenda.wait_for(task, topic)
        for other in view.woken:
            if other[0] in self._reconcilers:
                agenda.wake(*other)
        if view.scopes or task in self._watching:
            self._watch(task, view.scopes)

    def _emit(self, task: Task, step: steps.Step | steps.SideStep) -> None:
        self._jobs.append(Job(self.view.memory.term if self.view else "", task, step, self._now))

    def _watch(self, task: Task, scopes: list[Scope]) -> None:
        """Pods and volume attachments are watched only while a task needs them, so memory does not grow with them."""
        for scope in scopes:
            if scope not in self._watchers:
                self.world.tables[scope] = Table()
                self._emit(task, steps.StartWatch(scope))
            self._watchers.setdefault(scope, {})[task] = None
        for scope in self._watching.pop(task, ()):
            if scope not in scopes and scope in self._watchers:
                self._watchers[scope].pop(task, None)
                if not self._watchers[scope]:
                    del self._watchers[scope], self.world.tables[scope]
                    self._emit(task, steps.StopWatch(scope))
        if scopes:
            self._watching[task] = scopes

    def _wake_watchers(self, scope: Scope) -> None:
        for task in self._watchers.get(scope, ()):
            self._agenda.wake(*task)

    def _changed(self, scope: Scope, old: Any, new: Any) -> None:
        if scope.kind is Lease and (new or old).metadata.namespace == keys.KUBELET_LEASES:
            self._heartbeat(old, new)
        elif self._deciding:
            self._wake_concerned(scope, old, new)
            self._wake_watchers(scope)

    def _wake_concerned(self, scope: Scope, old: Any, new: Any) -> None:
        for name, concern in self._concerns.get(scope.kind, ()):
            for key in concern(self.world, old, new):
                self._agenda.wake(name, key)

    def _note_recovery(self, node: Node) -> None:
        """Takes every version that the watch reports, since the next may replace it before the census is taken."""
        chart = self.view.memory.charts.get(node.name) if self.view else None
        if chart and chart.bad_since:
            for recovered in chart.bad_since.keys() - {each.type for each in census.bad_conditions(node, chart)}:
                del chart.bad_since[recovered]
                self._agenda.wake("census", node.name)

    def _heartbeat(self, old: Lease | None, new: Lease | None) -> None:
        if new is None:
            if old and old.name not in self.world.nodes:
                self._pulses.pop(old.name, None)
            return
        name = new.metadata.name
        # What the first list finds may be of any age.
        if not self.world.tables[LEASES].position or (old and old.spec.renew_time == new.spec.renew_time):
            return
        pulse = self._pulses.get(name) or self._pulses.setdefault(name, Pulse())
        pulse.beat(self._now, self.sight)
        if self.view and self._deciding:
            chart = self.view.memory.charts.get(name)
            if old is None or (chart and chart.unhealthy) or self.world.active_fence(name):
                self._agenda.wake("census", name)

    def _note(
        self, event: events.Powered | events.Quiet | events.Answering | events.Acknowledged, memory: Memory
    ) -> None:
        if isinstance(event, events.Powered):
            job = event.job
            if job.term == memory.term and isinstance(step := job.step, steps.Operate):
                memory.gauges[step.node][step.device.name].take(step, event.outcome, job.started, self._now)
                self._agenda.wake("fence", step.node)
                self._agenda.wake(*job.task)
                self._agenda.notify(("gauge", step.node))
        elif isinstance(event, events.Acknowledged):
            fence = self.world.active_fence(event.node)
            if fence and (effort := memory.efforts.get(fence.uid)):
                effort.acks.add((event.lease_uid, event.boot_id, event.witness))
                self._agenda.wake("fence", event.node)
        elif chart := memory.charts.get(event.node):
            chart.quiet = event if isinstance(event, events.Quiet) else None
            self._agenda.wake("census", event.node)

    def _done(self, done: events.Done) -> None:
        job, step = done.job, done.job.step
        if done.listed:
            self.world.follow(done.listed)
        for obj in done.gone:
            self.world.bury(obj)
        for obj in done.seen:
            self.world.learn(obj)
        failed = bool(done.error or done.conflict)
        if not failed and isinstance(step, steps.Step) and step.news:
            self._emit(job.task, step.news)
        if self.view is None or job.term != self.view.memory.term:
            return
        memory = self.view.memory
        self._remember_fetched(done, memory)
        self._agenda.finish(job.task)
        if done.error:
            memory.trouble[job.task] = (type(step), done.error)
            self._agenda.rest(job.task, self._now, done.retry_after)
        elif done.conflict or _changed_nothing(done):
            self._agenda.rest(job.task, self._now, free_tries=5)
        elif job.task not in memory.trouble or memory.trouble[job.task][0] is type(step):
            memory.trouble.pop(job.task, None)
            if not isinstance(step, steps.Read | steps.Relist):
                self._agenda.settle(job.task)

    def _remember_fetched(self, done: events.Done, memory: Memory) -> None:
        step, started = done.job.step, done.job.started
        if done.listed:
            watched = done.listed.scope in self.world.tables
            memory.fetched[done.listed.scope] = Fetched(
                () if watched else tuple(done.listed.objects), started, self._now
            )
        elif isinstance(step, steps.EvictPods):
            for pod in step.pods:
                memory.evictions[pod.uid] = Eviction(started, self._now, done.refused.get(pod.uid, done.error))
        elif isinstance(step, steps.DeletePods) and done.removed:
            memory.fetched[Pod, step.pods[0].spec.node_name] = Fetched(tuple(done.removed), started, self._now)
        elif isinstance(step, steps.Read):
            if not done.error:
                memory.fetched[step.kind, step.key] = Fetched(tuple(done.seen), started, self._now)
        elif done.seen and isinstance(obj := done.seen[0], Node):
            memory.fetched[Node, obj.key] = Fetched((obj,), started, self._now)


def _changed_nothing(done: events.Done) -> bool:
    """A write that the server took and then dropped, as a webhook may, must not be repeated at full speed."""
    sent = getattr(done.job.step, "obj", None)
    if sent is None or not done.seen or isinstance(sent, Pod):
        return False
    return bool(done.seen[0].metadata.resource_version == sent.metadata.resource_version)
