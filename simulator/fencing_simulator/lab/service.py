"""The `kubernetes` Service of a control plane that runs on nodes: its balancer, its endpoints and its EndpointSlice.

The API servers cannot keep the EndpointSlice themselves, because they refuse to advertise a loopback address.

On loopback every client has the same source address. So a client that can be cut off asks for a TLS name of its own,
and its connections obey its own link even when it dials an API server's address directly.
"""

import contextlib
import functools
import http.client
import itertools
import random
import re
import socket
import threading
import time
from collections.abc import Sequence

from fencing.kube.client import APPLY
from fencing_simulator.lab.member import Member
from fencing_simulator.lab.proxy import Address, Listener, Proxy

DOMAIN = "lab.example.com"
DEAD_ENDPOINT_KEPT = 16.0
"""Kubernetes drops an API server's endpoint when its 15 s lease has run out, and another server has noticed that."""

_SLICE = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes?fieldManager=lab&force=true"
_TLS_NAME = re.compile(rb"link-\d+\." + re.escape(DOMAIN.encode()))
_TICK = 0.25


class Service:
    """Listens at `port` of 127.0.0.1, and each member's API server at the same port of that member's address."""

    def __init__(self, members: Sequence[Member], port: int) -> None:
        self._members, self._port = members, port
        self._last_served = {member: time.monotonic() for member in members}
        self._published: list[Member] | None = None
        self._links: dict[str, Proxy] = {}
        self._numbers = itertools.count(1)
        self._balancer = Proxy(self._any_endpoint, port=port)
        self._listeners = [Listener((each.ip, port), functools.partial(self._serve, each)) for each in members]
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lab-service", daemon=True)

    @property
    def endpoints(self) -> list[Member]:
        now = time.monotonic()
        recent = [member for member, when in self._last_served.items() if now - when < DEAD_ENDPOINT_KEPT]
        # It takes a live server to drop an endpoint.
        return recent or list(self._members)

    def start(self) -> None:
        self._refresh()
        self._thread.start()

    def new_link(self) -> Proxy:
        link = self._links[f"link-{next(self._numbers)}.{DOMAIN}"] = Proxy(self._any_endpoint)
        return link

    def tls_name_of(self, url: str) -> str | None:
        return next((name for name, link in list(self._links.items()) if link.url == url), None)

    def publish_again(self) -> None:
        self._published = None

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
        for listener in self._listeners:
            listener.close()
        self._balancer.close()

    def _any_endpoint(self) -> Address:
        return "127.0.0.1", random.choice(self.endpoints).link.port

    def _serve(self, member: Member, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            name = _TLS_NAME.search(client.recv(4096, socket.MSG_PEEK))
            if name and (link := self._links.get(name[0].decode())):
                link.carry(client, ("127.0.0.1", member.link.port))
            else:
                member.link.carry(client)

    def _run(self) -> None:
        while not self._closed.wait(_TICK):
            for member in self._members:
                member.sync()
            self._refresh()

    def _refresh(self) -> None:
        serving = [member for member in self._members if member.serving]
        self._last_served.update(dict.fromkeys(serving, time.monotonic()))
        if serving and (endpoints := self.endpoints) != self._published:
            with contextlib.suppress(OSError, http.client.HTTPException):
                status, _ = random.choice(serving).send("PATCH", _SLICE, self._slice(endpoints), APPLY, timeout=2)
                self._published = endpoints if status < 300 else None

    def _slice(self, endpoints: Sequence[Member]) -> dict[str, object]:
        return {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
            "addressType": "FQDN",  # the one type that lets a loopback address through
            "endpoints": [{"addresses": [member.ip], "conditions": {"ready": True}} for member in endpoints],
            "ports": [{"name": "https", "port": self._port, "protocol": "TCP"}],
        }
