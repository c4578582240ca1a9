"""Every step's sentence as a log line and as Events. Events are best effort, and never hold a fence up."""

import logging
import queue
import threading
import time
from typing import Any

from fencing.api import times
from fencing.api.objects import Object
from fencing.controller.core.runtime.steps import Announce
from fencing.kube.client import Client
from fencing.kube.errors import ApiError

_WAITING = 2000
_GIVE_WAY = 5.0
_TRIES = 3
_REPORTER = "node-fencing"
log = logging.getLogger(__name__)


class Announcer:
    """While `calm` is clear, requests that matter more are under way, and Events wait a little."""

    def __init__(self, client: Client, identity: str, calm: threading.Event) -> None:
        self._client, self._identity, self._calm = client, identity, calm
        self._queue: queue.Queue[tuple[Announce, int] | None] = queue.Queue(_WAITING)
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)
        self._thread.start()

    def announce(self, news: Announce) -> None:
        fields = {"step": news.reason, **{obj.KIND.name.lower(): obj.name for obj in news.about}}
        log.log(logging.WARNING if news.warning else logging.INFO, "%s", news.message, extra={"fields": fields})
        if not self._queue.full():
            self._queue.put((news, time.time_ns()))

    def close(self) -> None:
        if not self._queue.full():
            self._queue.put(None)
            self._thread.join(2.0)

    def _run(self) -> None:
        while item := self._queue.get():
            news, when = item
            for obj in news.about:
                self._calm.wait(min(when / 1e9 + _GIVE_WAY - time.time(), _GIVE_WAY))
                # Kubernetes keeps the Events of cluster-scoped objects in `default`.
                self._post(obj.metadata.namespace or "default", self._event(news, obj, when))

    def _post(self, namespace: str, event: dict[str, Any]) -> None:
        for _ in range(_TRIES):
            try:
                self._client.open("POST", f"/api/v1/namespaces/{namespace}/events", event)
                return
            except ApiError as error:
                if 0 < error.status < 500 and error.status != 429:
                    return
                time.sleep(max(error.retry_after, 1.0))

    def _event(self, news: Announce, obj: Object, when: int) -> dict[str, Any]:
        kind, meta, stamp = obj.KIND, obj.metadata, times.stamp(when / 1e9)
        return {
            "metadata": {"name": f"{obj.name[:220].rstrip('.-')}.{when:x}.{obj.uid[:4] or 'x'}"},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
            },
            "reason": news.reason,
            "message": news.message[:1024],
            "type": "Warning" if news.warning else "Normal",
            "source": {"component": _REPORTER},
            "reportingComponent": _REPORTER,
            "reportingInstance": self._identity[:128],
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
