"""Lets a user break a running lab's machines with kubectl, by annotating their Nodes."""

import logging
import queue
from collections.abc import Callable
from typing import NoReturn

from fencing.api.changes import Change, Listed, Scope, Seen
from fencing.api.objects import Node, Object
from fencing.errors import FencingError
from fencing.kube.watch import Watch
from fencing_simulator.lab.lab import Lab
from fencing_simulator.lab.machine import Machine

ANNOTATION = "lab.example.com/fault"
FAULTS: dict[str, Callable[[Machine], None]] = {
    "panic": Machine.panic,
    "crash": Machine.crash,
    "hang-kubelet": Machine.hang_kubelet,
    "lose-power": Machine.lose_power,
    "partition": Machine.partition,
    "heal": Machine.heal,
    "reboot": Machine.reboot,
}
log = logging.getLogger("fencing.lab")


def serve(lab: Lab) -> NoReturn:
    changes: queue.SimpleQueue[Change] = queue.SimpleQueue()
    watch = Watch(lab.client, Scope(Node), changes.put)
    try:
        while True:
            change = changes.get()
            for node in (
                change.objects if isinstance(change, Listed) else [change.obj] if isinstance(change, Seen) else []
            ):
                if ANNOTATION in node.metadata.annotations and node.name in lab.machines:
                    _serve_one(lab, node)
    finally:
        watch.stop()


def _serve_one(lab: Lab, node: Object) -> None:
    name = node.metadata.annotations[ANNOTATION]
    try:
        # The request is taken off first, so that it is served once.
        taken = {"annotations": {ANNOTATION: None}, "resourceVersion": node.metadata.resource_version}
        lab.client.patch(Node, node.name, {"metadata": taken})
        if name not in FAULTS:
            raise FencingError(f"there is no such fault. Use one of {', '.join(FAULTS)}")
        FAULTS[name](lab.machines[node.name])
        log.info("%s: %s", node.name, name)
    except FencingError as error:
        # After a conflict the Node's newer version is on its way, with the request still on it.
        if getattr(error, "status", 0) != 409:
            log.error("%s: %.60s: %s", node.name, name, error)
