"""Blind means idle: an API server that is away, slow, throttling or forgetful gets nobody fenced."""

import threading
import time

import pytest

from fencing.api import keys, times
from fencing.api.objects import Node
from fencing_simulator.lab.install import CONTROLLER_ACCOUNT, NAMESPACE
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    metric,
    not_ready_for,
    record_switching,
    set_condition,
    untouched,
    wait_checked,
    wait_phase,
    wait_triaged,
)
from tests.support.wait import stays, wait_for
from tests.support.webhook import controller_writes

WAIT, OUTAGE = 5, 7
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


@pytest.fixture
def controller(lab):
    return lab.start_controller()


@pytest.fixture
def machine(lab):
    made = lab.add_machine("a")
    lab.add_pod("app", "a")
    return made


@pytest.mark.parametrize("outage", ["stopped", "paused", "unreachable"])
def test_an_outage_fences_nobody_and_the_clocks_start_again(lab, controller, outage):
    begin, end = {
        "stopped": (lab.plane.stop_api, lab.plane.start_api),
        "paused": (lab.plane.pause_api, lab.plane.resume_api),
        "unreachable": (controller.proxy.cut, controller.proxy.heal),
    }[outage]
    lab.add_policy(triggers=not_ready_for(f"{WAIT}s", heartbeatLate=f"{WAIT}s"), limits={"maxUnhealthy": "100%"})
    healthy, unwell, later = (lab.add_machine(name, heartbeat=0.5) for name in ("healthy", "unwell", "later"))
    wait_checked(lab, *lab.machines)
    # With a BMC that reads Off, nothing but its heartbeat keeps this node from being fenced.
    healthy.bmc.set_faults(reads_off=True)
    unwell.set_ready(False)
    wait_triaged(lab, "unwell", "BadCondition")

    begin()
    stays(lambda: unwell.running, "nobody is switched off", OUTAGE)
    wait_for(lambda: not metric(controller, "fencing_leader"), "the controller to stop deciding")
    ended = time.time()
    end()

    later.lose_power()
    assert times.parse(wait_phase(lab, "unwell", "Recovered").step("Fencing").time) >= ended + WAIT
    wait_phase(lab, "later", "Released")
    assert untouched(lab, healthy)


def test_a_slow_api_server_delays_a_fence_and_accuses_nobody(lab, controller, machine):
    lab.add_policy(triggers={"heartbeatLate": f"{WAIT}s"}, limits={"maxUnhealthy": "100%"})
    healthy, record = lab.add_machine("healthy", heartbeat=0.5), record_switching(lab, machine)
    wait_checked(lab, "healthy")
    healthy.bmc.set_faults(reads_off=True)

    controller.proxy.slow(WAIT + 1)
    ask(lab, "a")
    stays(lambda: untouched(lab, healthy), "the healthy node is left alone", 2 * WAIT)
    wait_for(lambda: not metric(controller, "fencing_watch_live"), "the controller to know that it is blind")
    controller.proxy.slow(0.1)

    wait_phase(lab, "a", "Recovered")
    assert_off_release_on(record, "app")
    wait_decided(lab)
    assert untouched(lab, healthy)


def test_a_throttled_controller_finishes_the_fence(lab, controller, machine):
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": NAMESPACE, "name": CONTROLLER_ACCOUNT}}
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    rule = {"subjects": [subject], "resourceRules": [everything]}
    schema = {"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 2, "rules": [rule]}
    for kind, spec in (("PriorityLevelConfiguration", {"type": "Limited", "limited": limited}), ("FlowSchema", schema)):
        lab.plane.apply({"apiVersion": FLOW_CONTROL, "kind": kind, "metadata": {"name": "narrow"}, "spec": spec})
    path = f"/apis/{FLOW_CONTROL}/flowschemas/narrow"
    wait_for(lambda: lab.client.request("GET", path)["status"].get("conditions"), "the throttle to apply")
    record, throttled = record_switching(lab, machine), threading.Event()

    # Even a level with no share serves one request at a time, so a write to the Node has to keep that seat.
    with controller_writes(lab.plane, lambda request: request["kind"]["kind"] != "Node" or throttled.wait(30)):
        ask(lab, "a")
        wait_for(lambda: metric(controller, "fencing_api_errors_total", code="429"), "a request to be throttled")
        throttled.set()

    lab.client.request("DELETE", path)
    wait_phase(lab, "a", "Recovered")
    assert_off_release_on(record, "app")


def test_a_request_made_while_the_watch_expired_is_found_by_a_new_list(lab, controller, machine):
    wait_checked(lab, "a")
    record, place = record_switching(lab, machine), next(lab.client.pages(Node))[1]
    controller.pause()
    set_condition(lab, "a", keys.REQUIRED)

    # A new API server can replay nothing from before its start.
    lab.plane.stop_api()
    lab.plane.start_api()
    query = {"watch": "true", "resourceVersion": place, "timeoutSeconds": "30"}
    assert lab.client.request("GET", "/api/v1/nodes", query=query)["object"]["code"] == 410
    controller.resume()

    wait_phase(lab, "a", "Recovered")
    assert_off_release_on(record, "app")
