"""The controller as a state machine: events go in, and jobs come out.

An event updates the cache or the leader's memory, and queues the tasks that it concerns. `run` calls each task's
reconciler, and turns its `Result` into jobs. The shell and the simulation drive the same engine. A standby runs only
the reconcilers that observe, so it keeps its own clocks and does nothing. Read `reconcilers` next.
"""

import math
from collections.abc import Sequence
from typing import Any, assert_never

from fencing.api import keys, times
from fencing.api.changes import Bookmark, Broken, Gone, Listed, Scope, Seen
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Object, Pod
from fencing.api.pause import FencingPause
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.health import node_health
from fencing.controller.core.methods import watchdog
from fencing.controller.core.runtime import events, result, steps
from fencing.controller.core.runtime.cache import LEASES, ClusterCache, Table
from fencing.controller.core.runtime.context import WATCH_CAUGHT_UP, ReconcileContext, Settings
from fencing.controller.core.runtime.freshness import WatchFreshness
from fencing.controller.core.runtime.inquiries import Inquiries
from fencing.controller.core.runtime.memory import Eviction, Fetched, LeaderMemory, Observations
from fencing.controller.core.runtime.queue import WorkQueue
from fencing.controller.core.runtime.reconciler import KeysOf, Reconciler
from fencing.controller.core.runtime.steps import MARKS, Job, Task

FETCHED_KEPT = 120.0
_OVERHEAR_EVERY = 0.25
_TAKE_OVER: Task = ("engine", "take-over")


class Engine:
    def __init__(self, settings: Settings, reconcilers: Sequence[Reconciler]) -> None:
        self.settings = settings
        self._reconcilers = {reconciler.name: reconciler for reconciler in reconcilers}
        self._keys_of: dict[type[Object], list[tuple[str, KeysOf]]] = {}
        for reconciler in reconcilers:
            for kind, keys_of in reconciler.watches.items():
                self._keys_of.setdefault(kind, []).append((reconciler.name, keys_of))
        self.cache = ClusterCache(settings.namespace, self._keys_of, self._changed)
        self.freshness = WatchFreshness()
        self.context = ReconcileContext(settings, self.cache, self.freshness, LeaderMemory("", 0.0, Observations(0.0)))
        self._jobs: list[Job] = []
        self._watchers: dict[Scope, dict[Task, None]] = {}
        self._watching: dict[Task, list[Scope]] = {}
        self._now = self._swept = self._renewal_asked = -math.inf
        self._change_term("")

    @property
    def ctx(self) -> ReconcileContext | None:
        """The context, if we lead."""
        return self.context if self.context.memory.term else None

    @property
    def next_timer(self) -> float:
        return self._queue.next_timer

    def handle(self, event: events.Event, now: float) -> None:
        self._now, ctx, observed = now, self.ctx, self.context.memory.observed
        match event:
            case Seen() | Bookmark() | Gone():
                self.cache.follow(event)
                if isinstance(event, Seen):
                    self._seen(event.obj)
            case Listed():
                if event.restored:
                    self.freshness.lose(now)
                self.cache.follow(event)
                self._wake_watchers(event.scope)
                if not self._begun:
                    self._queue.wake(*_TAKE_OVER)
            case events.Renewed():
                self.freshness.expect(event)
            case events.Done():
                self._done(event)
            case Broken():
                if event.scope.kind in (Lease, Node):
                    self.freshness.lose(now)
            case events.Elected():
                self._change_term(event.term)
            case events.Deposed():
                self._change_term("")
            case events.Powered(job, outcome):
                if ctx and job.term == ctx.memory.term and isinstance(step := job.step, steps.Operate):
                    ctx.memory.devices[step.node][step.device.name].take(step, outcome, job.started, now)
                    self._queue.wake("fence", step.node)
                    self._queue.wake(*job.task)
                    self._queue.notify(("device", step.node))
            case events.Answered(job):
                if ctx and job.term == ctx.memory.term:
                    ctx.memory.part(Inquiries).end(event, now)
                    self._queue.wake(*job.task)
            case events.Acknowledged():
                if ctx and watchdog.note_acknowledgement(ctx, event):
                    self._queue.wake("fence", event.node)
            case events.Silent() | events.Answering():
                if health := observed.health.get(event.node):
                    health.silence = event if isinstance(event, events.Silent) else None
                    self._queue.wake("health", event.node)
            case events.AgentReached(node, answers):
                (observed.answering.add if answers else observed.answering.discard)(node)
                self._queue.wake("health", node)
            case _:
                assert_never(event)
        if self.freshness.catch_up(self.cache.tables[LEASES].position, now):
            self._renewal_asked = -math.inf
            self._queue.notify(WATCH_CAUGHT_UP)

    def run(self, now: float, wall: float) -> list[Job]:
        """Reconciles every task that is due."""
        ctx = self.context
        self._now = ctx.now = now
        # Messages that hold a time must not change with the jitter between two clocks.
        if abs(wall - ctx.wall) > 0.5:
            ctx.wall_offset = wall - now
        while task := self._queue.take(now):
            (self._take_over if task == _TAKE_OVER else self._reconcile)(ctx, task)
        if now - self._swept > FETCHED_KEPT:
            self._swept, oldest, memory = now, now - FETCHED_KEPT, ctx.memory
            memory.fetched = {key: each for key, each in memory.fetched.items() if each.finished > oldest}
            memory.evictions = {uid: each for uid, each in memory.evictions.items() if each.finished > oldest}
            memory.part(Inquiries).forget_before(oldest)
        jobs, self._jobs = self._jobs, []
        return jobs

    def _seen(self, obj: Object) -> None:
        ctx = self.context
        if node_health.note_recovery(ctx, obj):
            self._queue.wake("health", obj.name)
        elif self.ctx is None and isinstance(obj, Lease) and self._now > self.freshness.through + _OVERHEAR_EVERY:
            renewed = times.parse(obj.spec.renew_time)
            if renewed and self.freshness.overhear(renewed - ctx.wall_offset, self._now):
                self._queue.notify(WATCH_CAUGHT_UP)

    def _change_term(self, term: str) -> None:
        for task in list(self._watching):
            self._watch(task, [])
        self.freshness.change_term()
        self._begun = self._deciding = False
        self._queue = WorkQueue([_TAKE_OVER[0], MARKS, *self._reconcilers])
        self.context.memory = LeaderMemory(term, self._now, self.context.memory.observed)
        self._queue.wake(*_TAKE_OVER)

    def _take_over(self, ctx: ReconcileContext, task: Task) -> None:
        """Safety rule 3: a new leader resumes from what was stored, so it first lists the pauses and the fences."""
        if not self.cache.synced:
            return
        lists = (ctx.list_since(Scope(kind), ctx.memory.began) for kind in (FencingPause, NodeFence))
        if self.ctx and (step := next(filter(None, lists), None)):
            self._queue.start(task, urgent=True)
            self._emit(task, step)
            return
        unfinished = self.cache.unfinished.values()
        ctx.memory.inherited = {fence.uid: fence.metadata.resource_version for fence in unfinished}
        ctx.memory.switched_before = {fence.uid for fence in unfinished if fence.status.commands}
        self._deciding, self._begun = self.ctx is not None, True
        for scope in self.cache.scopes:
            for obj in self.cache.tables[scope].objects.values():
                self._wake_concerned(scope, None, obj)
        # What was observed outlasts a term, and an object that went just before this point has woken no task.
        for name in sorted(ctx.memory.health.keys() - self.cache.nodes.keys()):
            self._queue.wake("health", name)
        for name in ctx.memory.observed.part(Roster).entries:
            self._queue.wake("roster", name)

    def _reconcile(self, ctx: ReconcileContext, task: Task) -> None:
        if task[0] == MARKS:
            self._queue.wake("fence", task[1])
            return
        reconciler = self._reconcilers[task[0]]
        if not (self._deciding or (self._begun and reconciler.observes)):
            return
        try:
            wanted = reconciler.reconcile(ctx, task[1])
        except Exception as error:
            self._emit(task, steps.Crashed(error))
            self._queue.back_off(task, ctx.now, at_least=1.0)
            return
        if wanted.step is None or not self._deciding:
            self._queue.reset_backoff(task)
        elif self._queue.start(task, reconciler.urgent if wanted.urgent is None else wanted.urgent):
            self._emit(task, wanted.step)
        for effect in wanted.effects:
            if self._deciding or isinstance(effect, result.Wake):
                self._apply(ctx, task, effect)
        self._requeue(ctx, task, wanted.requeue)

    def _apply(self, ctx: ReconcileContext, task: Task, effect: result.Effect) -> None:
        match effect:
            case result.Wake(reconciler, key):
                if reconciler in self._reconcilers:
                    self._queue.wake(reconciler, key)
            case steps.Operate():
                # A device does one thing at a time. The task is decided again when that ends.
                if not (state := ctx.memory.devices[effect.node][effect.device.name]).busy:
                    state.busy = True
                    self._emit(task, effect)
            case steps.Collect() | steps.Announce() | steps.HandOver():
                self._emit(task, effect)
            case steps.ReadLog() | steps.Knock():
                ctx.memory.part(Inquiries).begin(effect)
                self._emit(task, effect)
            case result.Mark(step, urgent):
                if self._queue.idle(beside := (MARKS, task[1]), ctx.now) and self._queue.start(beside, urgent):
                    ctx.memory.marking[task[1]] = ctx.now
                    self._emit(beside, step)
            case result.Notify(topic):
                self._queue.notify(topic)
            case result.Claim(fence):
                ctx.memory.claims[fence.uid] = fence.metadata.resource_version
            case result.RestartWaits(node):
                ctx.memory.health[node].restarted = ctx.now
            case _:
                assert_never(effect)

    def _requeue(self, ctx: ReconcileContext, task: Task, requeue: Sequence[result.Requeue]) -> None:
        soonest, scopes = math.inf, []
        for when in requeue:
            match when:
                case result.At(instant):
                    soonest = min(soonest, instant) if instant > ctx.now else soonest
                case result.SeenThrough(instant):
                    if ctx.now < instant < math.inf:
                        soonest = min(soonest, instant)
                    elif not ctx.seen_through(instant):
                        self._queue.wait_for(task, WATCH_CAUGHT_UP)
                        if self.ctx and ctx.now - self._renewal_asked > 1.0:
                            self._renewal_asked = ctx.now
                            self._emit(task, steps.Renew())
                case result.OnTopic(topic):
                    self._queue.wait_for(task, topic)
                case result.Watch(scope):
                    scopes.append(scope)
                case _:
                    assert_never(when)
        self._queue.wake_at(task, soonest)
        if scopes or task in self._watching:
            self._watch(task, scopes)

    def _emit(self, task: Task, step: steps.Step | steps.SideStep) -> None:
        self._jobs.append(Job(self.context.memory.term, task, step, self._now))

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
        elif scope.kind is Lease and (key := (new or old).key) in keys.CONTROL_PLANE_LEASES:
            self.freshness.heard_from(key, self._now)
        elif self._begun:
            self._wake_concerned(scope, old, new)
            self._wake_watchers(scope)

    def _wake_concerned(self, scope: Scope, old: Any, new: Any) -> None:
        for name, keys_of in self._keys_of.get(scope.kind, ()):
            for key in keys_of(self.cache, old, new):
                self._queue.wake(name, key)

    def _heartbeat(self, old: Lease | None, new: Lease | None) -> None:
        if new is None:
            if old and old.name not in self.cache.nodes:
                self.freshness.heartbeats.pop(old.name, None)
        # What the first list finds may be of any age.
        elif self.cache.tables[LEASES].position and not (old and old.spec.renew_time == new.spec.renew_time):
            name = new.metadata.name
            self.freshness.heard_from(name, self._now)
            health = self.context.memory.health.get(name)
            # A node that planned work has stopped can be late without counting as unhealthy.
            awaited = health and (health.unhealthy or health.suspect or health.late_at is not None)
            if old is None or awaited or self.cache.active_fence(name):
                self._queue.wake("health", name)

    def _done(self, done: events.Done) -> None:
        job, step = done.job, done.job.step
        if done.listed:
            self.cache.follow(done.listed)
        for obj in done.gone:
            self.cache.note_gone(obj)
        for obj in done.seen:
            self.cache.note_reply(obj)
        error = done.error or done.rewritten
        if not (error or done.conflict) and isinstance(step, steps.Request) and step.news:
            self._emit(job.task, step.news)
        if self.ctx is None or job.term != self.ctx.memory.term:
            return
        memory = self.ctx.memory
        self._remember_fetched(done, memory)
        self._queue.finish(job.task)
        if job.task[0] == MARKS:
            del memory.marking[job.task[1]]
            self._queue.wake("fence", job.task[1])
        if error:
            memory.failing[job.task] = (type(step), error)
            self._queue.back_off(job.task, self._now, done.retry_after)
        elif done.conflict or done.changed_nothing:
            self._queue.back_off(job.task, self._now, free_tries=5)
        elif job.task not in memory.failing or memory.failing[job.task][0] is type(step):
            memory.failing.pop(job.task, None)
            if not isinstance(step, steps.Read | steps.Relist):
                self._queue.reset_backoff(job.task)

    def _remember_fetched(self, done: events.Done, memory: LeaderMemory) -> None:
        step, span = done.job.step, (done.job.started, self._now)
        if listed := done.listed:
            watched = listed.scope in self.cache.tables
            memory.fetched[listed.scope] = Fetched(() if watched else tuple(listed.objects), *span)
        elif isinstance(step, steps.EvictPods):
            memory.evictions |= {pod.uid: Eviction(*span, done.refused.get(pod.uid, done.error)) for pod in step.pods}
        elif isinstance(step, steps.DeletePods) and done.removed:
            memory.fetched[Pod, step.pods[0].spec.node_name] = Fetched(tuple(done.removed), *span)
        elif isinstance(step, steps.ReadEach):
            found = {obj.key: (obj,) for obj in done.seen}
            for key in found if done.error else step.keys:
                memory.fetched[step.kind, key] = Fetched(found.get(key, ()), *span)
        elif isinstance(step, steps.Read):
            if not done.error:
                memory.fetched[step.kind, step.key] = Fetched(tuple(done.seen), *span)
        elif done.seen and isinstance(obj := done.seen[0], Node):
            memory.fetched[Node, obj.key] = Fetched((obj,), *span)
