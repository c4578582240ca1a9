"""From a panic to the release, while the deletions of another dead node's pods hang in a webhook."""

import socket
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api import keys
from fencing.api.objects import Node
from fencing_simulator.lab import Lab, Machine

STUCK_PODS = 40
_STUCK = {"example.com/stuck": "true"}


def run(quick: bool) -> Iterable[Row]:
    runs = 2 if quick else 10
    alone = deaths.death_to_release(runs, Machine.panic, triggers=deaths.FAST)
    yield Row("Panic to release, alone", alone)
    # The webhook accepts connections and never answers.
    with deaths.cluster(3 * (runs + 1), triggers=deaths.FAST) as lab, socket.create_server(("127.0.0.1", 0)) as webhook:
        stuck, *victims = deaths.spread_over_groups(lab, runs + 1)
        _hang_deletions(lab, stuck, webhook.getsockname()[1])
        beside = deaths.time_releases(lab, victims, Machine.panic)
    yield at_most(f"The same while another node's {STUCK_PODS} deletions hang", beside, round(max(alone) + 1, 1))


def _hang_deletions(lab: Lab, machine: Machine, port: int) -> None:
    for number in range(STUCK_PODS):
        lab.add_pod(f"stuck-{number}", machine.name, labels=_STUCK)
    hook = {
        "name": "silent.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{port}"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}],
        "objectSelector": {"matchLabels": _STUCK},
        "timeoutSeconds": 30,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    lab.plane.apply({**kind, "metadata": {"name": "silent"}, "webhooks": [hook]})
    machine.panic()
    until(
        lambda: (node := lab.client.get(Node, machine.name)) and node.tainted(keys.OUT_OF_SERVICE),
        f"the release of {machine.name} to begin",
    )
