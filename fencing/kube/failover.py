"""Keeps a client on an API server that works.

A hung server's kernel goes on acknowledging TCP, and a Service keeps a dead server's endpoint for some 15 s. So when a
request is kept waiting, or the open watches have all gone quiet, we send a heartbeat. If it gets no answer we try the
other ways to the API, and move to the first that answers. We never leave a route for being slow unless another is
quicker.

Behind a balancer each connection may end at a different server, so a heartbeat says nothing about the others. A
`direct` client therefore reads the servers' addresses from the EndpointSlice default/kubernetes, and keeps all its
connections on one of them. If it cannot, it stays with the kubeconfig's address, and `watch.py` renews its watches
more often.
"""

import logging
import math
import queue
import random
import threading
import time
from collections.abc import Sequence

import msgspec
import urllib3

from fencing import __version__
from fencing.kube import dialing
from fencing.kube.kubeconfig import Access
from fencing.kube.transport import FAILURES, Call, Request, Route, open_calls

HEADERS = {"Accept": "application/json", "User-Agent": f"fencing/{__version__}"}
# This read goes through etcd, so a server that has lost its quorum fails it too.
_LIST_SERVERS = Request("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", HEADERS)
_IS_READY = Request("GET", "/readyz", HEADERS)

_TICK = 0.5
_KEPT_WAITING = 0.4
_LONGEST_QUIET = 2.5  # The leader's renewals come back every 2 s, so a controller at rest sends no heartbeat.
_SERVERS_READ_APART = 30.0
_PATIENCE = 0.5  # for a heartbeat, before the other routes are tried as well
_LAST_CHANCE = 0.25  # for a heartbeat, once another route has answered
_PROBE_TIMEOUT = 3.0
_MOST_CANDIDATES = 4
_STUCK_READ = 3.0
_DIRECT_RETRY = 30.0
_QUICK_FAILURES = 3
log = logging.getLogger(__name__)


class _Endpoint(msgspec.Struct):
    addresses: list[str] = []


class _Port(msgspec.Struct):
    port: int = 443


class _EndpointSlice(msgspec.Struct):
    endpoints: list[_Endpoint] | None = None
    ports: list[_Port] | None = None


class Router:
    """Sends each request by the current route, and changes the route when it stops working."""

    def __init__(self, access: Access, direct: bool) -> None:
        self._access = access
        self._direct = direct and access.may_connect_directly
        self._route = Route(access)
        self._servers: Sequence[str] = ()
        self._distrusted = ""  # the address that we last left on the caller's word
        self._one_address = False  # whether the cluster has said that it has no more than one
        self._try_direct_at = self._read_servers_at = -math.inf
        self._lock = threading.Lock()
        self._beating = self._used = False
        self._beat_now = threading.Event()
        self._first_reads: set[Call] = set()

    @property
    def route(self) -> Route:
        return self._route

    @property
    def watches_may_be_scattered(self) -> bool:
        """Whether a watch may be on a server that has failed while our heartbeats reach one that works."""
        return not (self._route.address or self._one_address)

    def send(self, request: Request, timeout: float) -> tuple[urllib3.BaseHTTPResponse, Call]:
        """The reply and its call, which the caller closes. A write is tried again only if it was never sent."""
        deadline, quick_failures = time.monotonic() + timeout, 0
        reads = request.method == "GET"
        may_be_stuck = reads
        for connect_timeout in dialing.connect_timeouts():
            call = Call(self._route, request, deadline)
            self._keep_beating()
            if may_be_stuck:
                self._first_reads.add(call)
            try:
                return call.send(connect_timeout), call
            except BaseException as error:
                call.close()
                if not isinstance(error, FAILURES):
                    raise
                if call.overdue:
                    raise TimeoutError(f"timed out after {timeout:g} s") from None
                if call.sent and not reads:
                    raise ConnectionError("it stopped answering") if call.cancelled else error from None
                may_be_stuck &= not call.sent
                if not call.cancelled and time.monotonic() - call.began < connect_timeout:
                    quick_failures += 1
                    if quick_failures == _QUICK_FAILURES:
                        raise
                    if call.route.address:
                        self._keep_beating()
                        self._beat_now.set()
                        call.route.abandoned.wait(min(_PATIENCE, deadline - time.monotonic()))
            finally:
                self._first_reads.discard(call)
        raise AssertionError("the time-outs never run out")

    def abandon(self, route: Route) -> None:
        """Start afresh on new connections, unless that has happened since the caller took this route."""
        self._distrusted = route.address
        self._move(route, Route(self._access), failed=True)

    def restart_watches(self) -> None:
        for call in open_calls(self._access):
            if call.request.stream_for:
                call.cancel()

    def _move(self, old: Route, new: Route, failed: bool) -> None:
        with self._lock:
            if self._route is not old:
                return
            self._route = new
        for call in open_calls(self._access):
            # A write is given up only if we know which server has it. Behind a balancer it may be on a good one.
            lost = failed and (call.request.method == "GET" or not call.sent or bool(old.address))
            if call.route is old and (lost or call.request.stream_for):
                call.cancel()
        old.abandoned.set()
        old.pools.clear()
        if not new.address:
            self._read_servers_at = -math.inf
        if failed and old.address:
            log.warning("The API server at %s stopped answering.", old.address)
        if new.address:
            log.info("Using the API server at %s.", new.address)

    def _keep_beating(self) -> None:
        with self._lock:
            self._used = True
            if not self._beating:
                self._beating = True
                threading.Thread(target=self._beat, name="api-heartbeat", daemon=True).start()

    def _beat(self) -> None:
        while True:
            asked = self._beat_now.wait(_TICK)
            self._beat_now.clear()
            with self._lock:
                calls = [call for call in open_calls(self._access) if call.request not in (_LIST_SERVERS, _IS_READY)]
                if not calls and not self._used:
                    self._beating = False
                    return
                self._used = False
            now, route = time.monotonic(), self._route
            kept_waiting = any(not call.streaming and now - call.began > _KEPT_WAITING for call in calls)
            quiet = now - route.heard > _LONGEST_QUIET
            if asked or kept_waiting or quiet or (self._direct and now >= self._read_servers_at):
                self._check(route)

    def _check(self, route: Route) -> None:
        """One heartbeat, and what follows from it."""
        answers = _Answers()
        self._probe(route, answers)
        working = answers.first(_PATIENCE)
        if working is None:
            others = [Route(self._access, address) for address in self._addresses(route.address)]
            for other in others:
                self._probe(other, answers)
            working = answers.first(_PATIENCE) if others else None
        if working is None:
            self._probe(Route(self._access), answers)
            working = answers.first(_PROBE_TIMEOUT / 2)
        if working is None:
            return
        if working is not route and not answers.includes(route, _LAST_CHANCE):
            self._move(route, working, failed=True)
        elif not route.address:
            self._retry_stuck_reads()
            self._go_direct(route)

    def _retry_stuck_reads(self) -> None:
        """The balancer has just reached a server that works, so a read that still waits may be on one that does not."""
        for call in list(self._first_reads):
            if call.sent and time.monotonic() - call.began > _STUCK_READ:
                call.cancel()

    def _go_direct(self, route: Route) -> None:
        # A single address gains nothing: it is the only server, or another balancer.
        if len(self._servers) < 2 or time.monotonic() < self._try_direct_at:
            return
        answers = _Answers()
        for address in self._addresses(self._distrusted):
            self._probe(Route(self._access, address), answers)
        self._distrusted = ""
        if working := answers.first(_PROBE_TIMEOUT / 2):
            self._move(route, working, failed=False)
        else:
            if self._try_direct_at == -math.inf:
                log.info("No API server answers at its own address, so we stay with %s.", self._access.server)
            self._try_direct_at = time.monotonic() + _DIRECT_RETRY

    def _addresses(self, besides: str) -> list[str]:
        known = [address for address in self._servers if address != besides] if len(self._servers) > 1 else []
        return random.sample(known, min(len(known), _MOST_CANDIDATES))

    def _probe(self, route: Route, answers: "_Answers") -> None:
        answers.awaited += 1
        threading.Thread(target=lambda: answers.put(route, self._works(route)), name="api-probe", daemon=True).start()

    def _works(self, route: Route) -> bool:
        call = Call(route, _LIST_SERVERS if self._direct else _IS_READY, time.monotonic() + _PROBE_TIMEOUT)
        try:
            reply = call.send(_PROBE_TIMEOUT)
        except FAILURES:
            return False
        finally:
            call.close()
        if self._direct and reply.status < 500:
            self._read_servers_at = time.monotonic() + _SERVERS_READ_APART
        if self._direct and reply.status in (200, 404):
            self._servers = _server_addresses(reply.data) if reply.status == 200 else ()
            self._one_address = len(self._servers) < 2
        # A server that throttles or refuses us is alive. But one that we found ourselves may never accept our login.
        return reply.status == 200 or (reply.status < 500 and (route is self._route or not route.address))


class _Answers:
    """The outcomes of probes that run side by side."""

    def __init__(self) -> None:
        self.awaited = 0
        self._arrivals: queue.SimpleQueue[Route | None] = queue.SimpleQueue()

    def put(self, route: Route, works: bool) -> None:
        self._arrivals.put(route if works else None)

    def first(self, timeout: float) -> Route | None:
        """The next route that works. None after `timeout`, or as soon as every probe has failed."""
        deadline = time.monotonic() + timeout
        while self.awaited:
            try:
                route = self._arrivals.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                return None
            self.awaited -= 1
            if route:
                return route
        return None

    def includes(self, route: Route, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        return route in iter(lambda: self.first(deadline - time.monotonic()), None)


def _server_addresses(body: bytes) -> list[str]:
    """Each as `HOST:PORT`."""
    try:
        found = msgspec.json.decode(body, type=_EndpointSlice)
    except msgspec.DecodeError:
        return []
    hosts = [host for endpoint in found.endpoints or () for host in endpoint.addresses[:1]]
    return [f"{f'[{host}]' if ':' in host else host}:{each.port}" for host in hosts for each in (found.ports or ())[:1]]
