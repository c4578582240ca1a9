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
from fencing.controller.core.health import node_health
from fencing.controller.core.reconcilers import RECONCILERS
from fencing.controller.core.runtime import events, steps
from fencing.controller.core.runtime.cache import LEASES, ClusterCache, Table
from fencing.controller.core.runtime.context import WATCH_CAUGHT_UP, Concern, ReconcileContext, Reconciler, Settings
from fencing.controller.core.runtime.freshness import Heartbeats, WatchFreshness
from fencing.controller.core.runtime.memory import Eviction, Fetched, Memory
from fencing.controller.core.runtime.queue import WorkQueue
from fencing.controller.core.runtime.steps import Job, Task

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
        self.cache = ClusterCache(settings.namespace, self._concerns, self._changed)
        self.freshness = WatchFreshness()
        self.ctx: ReconcileContext | None = None  # None unless we lead
        self._heartbeats: dict[str, Heartbeats] = {}
        self._queue = WorkQueue(())
        self._deciding = False
        self._jobs: list[Job] = []
        self._watchers: dict[Scope, dict[Task, None]] = {}
        self._watching: dict[Task, list[Scope]] = {}
        self._now = self._swept = self._renewal_asked = -math.inf

    @property
    def next_timer(self) -> float:
        return self._queue.next_timer

    def handle(self, event: events.Event, now: float) -> None:
        self._now = now
        match event:
            case Seen() | Bookmark() | Gone():
                self.cache.follow(event)
                if isinstance(event, Seen) and isinstance(event.obj, Node):
                    self._note_recovery(event.obj)
            case Listed():
                self.cache.follow(event)
                self._wake_watchers(event.scope)
            case events.Renewed():
                self.freshness.expect(event)
            case events.Done():
                self._done(event)
            case Broken():
                if event.scope.kind in (Lease, Node):
                    self.freshness.lose(now)
            case events.Elected():
                self._change_term(Memory(event.term, now))
            case events.Deposed():
                self._change_term(None)
            case _:
                if self.ctx:
                    self._note(event, self.ctx.memory)
        if self.freshness.catch_up(self.cache.tables[LEASES].position, now):
            self._renewal_asked = -math.inf
            self._queue.notify(WATCH_CAUGHT_UP)

    def run(self, now: float, wall: float) -> list[Job]:
        """Decides every task that is due."""
        self._now = now
        if ctx := self.ctx:
            ctx.now = now
            # Sentences that hold a time must not change with the jitter between two clocks.
            if abs(wall - ctx.wall) > 0.5:
                ctx.wall_offset = wall - now
            while task := self._queue.take(now):
                if task == _TAKE_OVER:
                    self._take_over(ctx)
                else:
                    self._decide(ctx, task)
            if now - self._swept > FETCHED_KEPT:
                self._swept = now
                fetched = ctx.memory.fetched
                ctx.memory.fetched = {key: each for key, each in fetched.items() if now - each.finished < FETCHED_KEPT}
                tried = ctx.memory.evictions
                ctx.memory.evictions = {uid: each for uid, each in tried.items() if now - each.finished < FETCHED_KEPT}
        jobs, self._jobs = self._jobs, []
        return jobs

    def _change_term(self, memory: Memory | None) -> None:
        for task in list(self._watching):
            self._watch(task, [])
        self.freshness.lose(self._now)
        self._deciding = False
        self._queue = WorkQueue([_TAKE_OVER[0], *self._reconcilers])
        self.ctx = (
            ReconcileContext(self.settings, self.cache, self.freshness, self._heartbeats, memory) if memory else None
        )
        if memory:
            self._queue.wake(*_TAKE_OVER)

    def _take_over(self, ctx: ReconcileContext) -> None:
        """Safety rule 3: a new leader resumes from what was stored, so it lists the fences before it decides."""
        if not self.cache.synced:
            self._queue.wake_at(_TAKE_OVER, ctx.now + 0.05)
        elif step := ctx.list_since(_FENCES, ctx.memory.began):
            self._queue.start(_TAKE_OVER, urgent=True)
            self._emit(_TAKE_OVER, step)
        else:
            unfinished = self.cache.unfinished.values()
            ctx.memory.inherited = {fence.uid: fence.metadata.resource_version for fence in unfinished}
            ctx.memory.switched_before = {fence.uid for fence in unfinished if fence.status.commands}
            self._deciding = True
            for scope in self.cache.scopes:
                for obj in self.cache.tables[scope].objects.values():
                    self._wake_concerned(scope, None, obj)

    def _decide(self, ctx: ReconcileContext, task: Task) -> None:
        reconciler, queue = self._reconcilers[task[0]], self._queue
        ctx.begin(task, reconciler.urgent)
        try:
            step = reconciler.decide(ctx, task[1])
        except Exception as error:
            ctx.also(steps.Crashed(error))
            queue.rest(task, ctx.now, at_least=1.0)
        else:
            if step is None:
                queue.settle(task)
            elif queue.start(task, ctx.urgent):
                self._emit(task, step)
        for side_step in ctx.side_steps:
            self._emit(task, side_step)
        if ctx.needs_echo and ctx.now - self._renewal_asked > 1.0:
            self._renewal_asked = ctx.now
            self._emit(task, steps.Renew())
        queue.wake_at(task, ctx.wake_at)
        for topic in ctx.notices:
            queue.notify(topic)
        for topic in ctx.topics:
            queue.wait_for(task, topic)
        for other in ctx.woken:
            if other[0] in self._reconcilers:
                queue.wake(*other)
        if ctx.scopes or task in self._watching:
            self._watch(task, ctx.scopes)

    def _emit(self, task: Task, step: steps.Step | steps.SideStep) -> None:
        self._jobs.append(Job(self.ctx.memory.term if self.ctx else "", task, step, self._now))

    def _watch(self, task: Task, scopes: list[Scope]) -> None:
        """Pods and volume attachments are watched only while a task needs them, so memory does not grow with them."""
        for scope in scopes:
            if scope not in self._watchers:
                self.cache.tables[scope] = Table()
                self._emit(task, steps.StartWatch(scope))
            self._watchers.setdefault(scope, {})[task] = None
        for scope in self._watching.pop(task, ()):
            if scope not in scopes and scope in self._watchers:
                self._watchers[scope].pop(task, None)
                if not self._watchers[scope]:
                    del self._watchers[scope], self.cache.tables[scope]
                    self._emit(task, steps.StopWatch(scope))
        if scopes:
            self._watching[task] = scopes

    def _wake_watchers(self, scope: Scope) -> None:
        for task in self._watchers.get(scope, ()):
            self._queue.wake(*task)

    def _changed(self, scope: Scope, old: Any, new: Any) -> None:
        if scope.kind is Lease and (new or old).metadata.namespace == keys.KUBELET_LEASES:
            self._heartbeat(old, new)
        elif self._deciding:
            self._wake_concerned(scope, old, new)
            self._wake_watchers(scope)

    def _wake_concerned(self, scope: Scope, old: Any, new: Any) -> None:
        for name, concern in self._concerns.get(scope.kind, ()):
            for key in concern(self.cache, old, new):
                self._queue.wake(name, key)

    def _note_recovery(self, node: Node) -> None:
        """Takes every version that the watch reports, since the next may replace it before the census is taken."""
        health = self.ctx.memory.health.get(node.name) if self.ctx else None
        if health and health.bad_since:
            for recovered in health.bad_since.keys() - {each.type for each in node_health.bad_conditions(node, health)}:
                del health.bad_since[recovered]
                self._queue.wake("health", node.name)

    def _heartbeat(self, old: Lease | None, new: Lease | None) -> None:
        if new is None:
            if old and old.name not in self.cache.nodes:
                self._heartbeats.pop(old.name, None)
            return
        name = new.metadata.name
        # What the first list finds may be of any age.
        if not self.cache.tables[LEASES].position or (old and old.spec.renew_time == new.spec.renew_time):
            return
        heartbeats = self._heartbeats.get(name) or self._heartbeats.setdefault(name, Heartbeats())
        heartbeats.beat(self._now, self.freshness)
        if self.ctx and self._deciding:
            health = self.ctx.memory.health.get(name)
            if old is None or (health and health.unhealthy) or self.cache.active_fence(name):
                self._queue.wake("health", name)

    def _note(
        self, event: events.Powered | events.Silent | events.Answering | events.Acknowledged, memory: Memory
    ) -> None:
        if isinstance(event, events.Powered):
            job = event.job
            if job.term == memory.term and isinstance(step := job.step, steps.Operate):
                memory.devices[step.node][step.device.name].take(step, event.outcome, job.started, self._now)
                self._queue.wake("fence", step.node)
                self._queue.wake(*job.task)
                self._queue.notify(("gauge", step.node))
        elif isinstance(event, events.Acknowledged):
            fence = self.cache.active_fence(event.node)
            if fence and (progress := memory.progress.get(fence.uid)):
                progress.acks.add((event.lease_uid, event.boot_id, event.witness))
                self._queue.wake("fence", event.node)
        elif health := memory.health.get(event.node):
            health.silence = event if isinstance(event, events.Silent) else None
            self._queue.wake("health", event.node)

    def _done(self, done: events.Done) -> None:
        job, step = done.job, done.job.step
        if done.listed:
            self.cache.follow(done.listed)
        for obj in done.gone:
            self.cache.bury(obj)
        for obj in done.seen:
            self.cache.learn(obj)
        failed = bool(done.error or done.conflict)
        if not failed and isinstance(step, steps.Step) and step.news:
            self._emit(job.task, step.news)
        if self.ctx is None or job.term != self.ctx.memory.term:
            return
        memory = self.ctx.memory
        self._remember_fetched(done, memory)
        self._queue.finish(job.task)
        if done.error:
            memory.trouble[job.task] = (type(step), done.error)
            self._queue.rest(job.task, self._now, done.retry_after)
        elif done.conflict or _changed_nothing(done):
            self._queue.rest(job.task, self._now, free_tries=5)
        elif job.task not in memory.trouble or memory.trouble[job.task][0] is type(step):
            memory.trouble.pop(job.task, None)
            if not isinstance(step, steps.Read | steps.Relist):
                self._queue.settle(job.task)

    def _remember_fetched(self, done: events.Done, memory: Memory) -> None:
        step, started = done.job.step, done.job.started
        if done.listed:
            watched = done.listed.scope in self.cache.tables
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
