"""The thin shell around the engine: it feeds events in from one queue, and hands each job to whoever carries it out.

Only this loop runs the engine, and it does no I/O but logging, so nothing that is slow can delay a decision.
"""

import logging
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import assert_never

from fencing.api import times
from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Pod
from fencing.controller.announcer import Announcer
from fencing.controller.blindness import Blindness
from fencing.controller.core.engine import Engine
from fencing.controller.core.health.devices import outdated
from fencing.controller.core.reconcilers import reconcilers
from fencing.controller.core.runtime import events, steps
from fencing.controller.core.runtime.context import Settings
from fencing.controller.core.runtime.steps import Job
from fencing.controller.knocking import knock
from fencing.controller.metrics import Metrics
from fencing.controller.power import Devices
from fencing.controller.requests import Requests
from fencing.controller.witnesses import Witnesses
from fencing.kube.client import Client
from fencing.kube.election import Election, Listener
from fencing.kube.watch import Watch
from fencing_drivers import Outcome

REQUESTS_AT_ONCE = 24
_TICK = 1.0
_GATHER = 0.05  # heartbeats and their timers, hundreds a second in a large cluster, are taken in batches
_GATHER_BY_KIND: dict[type, float] = {Lease: _GATHER, Pod: 0.02}
_STUCK = 60.0
_BATCH = 500
log = logging.getLogger(__name__)


class Controller:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._engine = Engine(settings, reconcilers())
        self._lock = threading.Lock()
        self._inbox: queue.SimpleQueue[events.Event | None] = queue.SimpleQueue()
        self._stopping = self._standing = False
        self._ticked = time.monotonic()
        self._under_way = 0
        self._calm = threading.Event()
        self._watches: dict[Scope, Watch] = {}
        self.metrics = Metrics(self._engine, self._lock)
        post = self._inbox.put
        listener = Listener(
            lambda term: post(events.Elected(term)),
            lambda: post(events.Deposed()),
            lambda sent, version: post(events.Renewed(sent, version)),
        )
        self._election = Election(client, settings.namespace, settings.node_name, listener)
        self._blindness = Blindness(self._engine, client.reconnect, self._election.resign)
        self._announcer = Announcer(client, self._election.identity, self._calm)
        self._requests = Requests(client, self._election.leads, lambda code: self.metrics.api_errors.labels(code).inc())
        self._workers = ThreadPoolExecutor(REQUESTS_AT_ONCE, "requests")
        self._node_writers = ThreadPoolExecutor(REQUESTS_AT_ONCE, "nodes")  # a webhook can make all of these hang
        self._devices = Devices(self._election.leads, lambda step: outdated(self._engine.cache, step))
        self._witnesses = Witnesses(
            self._engine, self._lock, lambda: post(None), lambda reason: self.metrics.rejected.labels(reason).inc()
        )

    def healthy(self) -> bool:
        return time.monotonic() - self._ticked < _STUCK

    def ready(self) -> bool:
        """Its cache is synced and current, so it leads or could lead at once."""
        return self._standing and self.healthy() and not self._blindness.blind

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._inbox.put(None)

    def run(self) -> None:
        for scope in self._engine.cache.scopes:
            self._start_watch(scope)
        try:
            while not self._stopping:
                for job in self._decide():
                    self._dispatch(job)
                self._tidy()
        finally:
            self._close()

    def _decide(self) -> list[Job]:
        engine = self._engine
        try:
            event = self._inbox.get(timeout=max(_GATHER, min(engine.next_timer - time.monotonic(), _TICK)))
        except queue.Empty:
            event = None
        with self._lock:
            # What has arrived is taken in first, so that no decision rests on less than we know.
            for more in range(min(self._inbox.qsize(), _BATCH), -1, -1):
                if event is not None:
                    self._under_way -= isinstance(event, events.Done)
                    engine.handle(event, time.monotonic())
                event = self._inbox.get() if more else None
            jobs = engine.run(time.monotonic(), time.time())
            self._witnesses.engine_ran()
            return jobs

    def _dispatch(self, job: Job) -> None:
        step = job.step
        if isinstance(step, steps.Request):
            self._under_way += 1
            self._calm.clear()
            to_node = isinstance(step, steps.PatchNode | steps.SetConditions | steps.SetVolumesInUse)
            (self._node_writers if to_node else self._workers).submit(self._request, job)
            return
        match step:
            case steps.Operate():
                secret = self._engine.cache.secret_of(step.device, step.node)
                self._devices.start(job.term, step, secret, partial(self._powered, job, step))
            case steps.ReadLog(read):
                secret = self._engine.cache.secret_of(read.device, read.node)
                self._devices.read_log(step, secret, lambda found: self._inbox.put(events.Answered(job, found)))
            case steps.Knock(_, address):
                knock(address, lambda answered: self._inbox.put(events.Answered(job, answered)))
            case steps.Collect() as collection:
                self._witnesses.collect(collection)
            case steps.StartWatch(scope):
                self._start_watch(scope)
            case steps.StopWatch(scope):
                self._watches.pop(scope).stop()
            case steps.Renew():
                self._election.renew_now()
            case steps.HandOver():
                self._election.hand_over()
            case steps.Announce() as news:
                self._announce(news)
            case steps.Crashed(error):
                self._crashed(job, error)
            case _:
                assert_never(step)

    def _start_watch(self, scope: Scope) -> None:
        table, gather = self._engine.cache.tables.get(scope), _GATHER_BY_KIND.get(scope.kind, 0.0)
        known = table.objects if table else {}
        self._watches[scope] = Watch(self._client, scope, self._inbox.put, known=known, gather=gather)

    def _request(self, job: Job) -> None:
        restores = self._client.restores
        try:
            done = self._requests.carry_out(job)
            if done.went_back:
                self._client.note_restore(restores)
                done = events.Done(job, error="etcd was restored", retry_after=1.0)
        except Exception as error:
            if not self._stopping:
                self._crashed(job, error)
            done = events.Done(job, error=f"an internal error: {error!r}", retry_after=1.0)
        self._inbox.put(done)

    def _powered(self, job: Job, step: steps.Operate, outcome: Outcome) -> None:
        self._inbox.put(events.Powered(job, outcome))
        self.metrics.power.labels(step.operation, outcome.cause or "OK").inc()

    def _announce(self, news: steps.Announce) -> None:
        self._announcer.announce(news)
        self.metrics.steps.labels(news.reason).inc()
        fence = news.about[0] if news.about else None
        if news.reason == "Released" and isinstance(fence, NodeFence) and (asked := fence.step("Requested")):
            self.metrics.release.observe(max(0.0, time.time() - (times.parse(asked.time) or time.time())))

    def _crashed(self, job: Job, error: Exception) -> None:
        self.metrics.crashes.inc()
        log.error("An internal error in the task %s of %s. It is tried again.", *job.task, exc_info=error)

    def _tidy(self) -> None:
        if not self._under_way and not self._calm.is_set():
            self._calm.set()
        # A controller that cannot see the cluster must not take the lead from one that can.
        if not self._standing and self._engine.cache.synced:
            self._standing = True
            log.info("Watching %d nodes.", len(self._engine.cache.nodes))
            self._election.start()
        if (now := time.monotonic()) - self._ticked > _TICK:
            self._ticked = now
            self._devices.close_idle()
            if self._standing:
                self._blindness.check(now)
            self.metrics.blind.set(self._blindness.blind)
            self.metrics.other_install.set(bool(self._election.yields_to))

    def _close(self) -> None:
        self._election.stop()
        self._witnesses.close()
        for watch in self._watches.values():
            watch.stop()
        for pool in (self._workers, self._node_writers):
            pool.shutdown(wait=False, cancel_futures=True)
        logouts = self._devices.close_idle(everything=True)
        self._calm.set()
        self._announcer.close()
        for thread in logouts:
            thread.join(1.0)
