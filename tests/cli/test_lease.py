"""`fencing lease` on a real API server, with no controller."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fencing.api import keys, locks
from fencing.api.objects import Lease, Node
from fencing.cli.planned import leases
from fencing.errors import FencingError
from tests.support import cli
from tests.support.wait import wait_for

KEY = locks.key_of("a")


@pytest.fixture
def stage(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": keys.MAINTENANCE_LEASES}})
    made = cli.Stage(cluster)
    made.node("a")
    return made


def holder(stage):
    return locks.holder(stage.client.get(Lease, KEY), time.time())


def script(tmp_path, on_term=""):
    """A command that starts a second process, and a probe for whether that one still runs."""
    note = tmp_path / "pid"

    def runs():
        try:
            return ") Z" not in Path(f"/proc/{int(note.read_text())}/stat").read_text()
        except (OSError, ValueError):
            return False

    return ["sh", "-c", f"{on_term}\nsleep 100 & echo $! > {note}; wait"], runs


def test_it_is_acquired_shown_renewed_and_released_only_by_its_holder(stage):
    assert "is free" in stage.run("lease", "show", "a").out
    assert "alice holds" in stage.run("lease", "acquire", "a", "--holder", "alice", "--duration", "10m").out
    lease = stage.client.get(Lease, KEY)
    assert lease.spec.lease_duration_seconds == 600 and lease.metadata.owner_references[0].kind == "Node"
    for words in (["acquire"], ["acquire", "--holder=alice"], ["acquire", "--timeout=1s"], ["release"]):
        assert "alice holds" in stage.run("lease", *words, "a").error
    assert "does not hold" in stage.run("lease", "acquire", "a", "--renew").error
    renewed = stage.run("lease", "acquire", "a", "--holder=alice", "--renew", "-o", "json").json()
    assert renewed["acquired"] == lease.spec.acquire_time and locks.expiry(stage.client.get(Lease, KEY)) > locks.expiry(
        lease
    )
    assert "is free" in stage.run("lease", "release", "a", "--holder=alice").out
    assert stage.client.get(Lease, KEY).spec.holder_identity is None
    assert stage.run("lease", "release", "a").code == 0


def test_a_lease_that_has_run_out_is_free_unless_it_is_an_admins_and_the_controllers_is_never_released(stage):
    stage.lease(keys.MAINTENANCE_LEASES, "a", age=44, holder="tool", seconds=40)
    assert stage.run("lease", "acquire", "a", "--admin", "-o", "json").json()["expires"] is None
    assert holder(stage).startswith("kubeadm") and stage.run("lease", "release", "a").code == 0 and not holder(stage)

    stage.lease(keys.MAINTENANCE_LEASES, "a", age=10**6, holder="kubeadm-bob")
    assert "until it is released" in stage.run("lease", "acquire", "a").error
    assert stage.run("lease", "release", "a", "--force").code == 0 and not holder(stage)
    stage.lease(keys.MAINTENANCE_LEASES, "a", holder=locks.OUR_HOLDER, seconds=3600)
    assert "the controller holds" in stage.run("lease", "release", "a", "--force").error


@pytest.mark.parametrize(
    "words",
    [
        ["acquire", "a", "--duration=2h"],
        ["acquire", "a", "--holder=node-fencing"],
        ["run", "a"],
        ["run", "a", "ls"],
        [],
    ],
)
def test_wrong_usage_is_refused_before_the_cluster_is_reached(words):
    refused = cli.run("lease", *words)
    assert refused.code == 2 and refused.error


def test_of_many_racing_takers_exactly_one_wins(stage):
    node, start = stage.client.get(Node, "a"), threading.Barrier(12)

    def race(number):
        start.wait()
        try:
            return leases.take(stage.client, node, f"taker-{number % 6}", 600, wait_up_to=0)
        except FencingError as error:
            assert "holds the maintenance lease" in str(error)

    # The first round races to create the Lease, and the others to update it.
    with ThreadPoolExecutor(start.parties) as pool:
        for _ in range(3):
            (won,) = filter(None, pool.map(race, range(start.parties)))
            assert holder(stage) == won.spec.holder_identity and leases.release(stage.client, won)


def test_run_holds_and_renews_it_passes_on_the_arguments_and_the_status_and_releases_it(stage, tmp_path):
    body = f'echo "$@"; until test -e {tmp_path}/go; do sleep 0.1; done; exit 7'
    words = ["lease", "run", "a", stage.admin, "--duration=12s", "--", "sh", "-c", body, "sh", "--", "--wait", "$x"]
    with cli.started(tmp_path, *words) as (process, printed):
        wait_for(lambda: printed() == "-- --wait $x\n", printed)
        assert holder(stage)
        wait_for(lambda: (spec := stage.client.get(Lease, KEY).spec).renew_time > spec.acquire_time, "a renewal")
        (tmp_path / "go").touch()
        assert process.wait(60) == 7 and not holder(stage)
    with cli.started(tmp_path, "lease", "run", "a", stage.admin, "--", tmp_path / "missing") as (process, printed):
        assert process.wait(60) == 127 and "cannot run" in printed() and not holder(stage)


def test_run_lends_its_terminal_to_the_command(stage):
    shown = cli.run_on_terminal("lease", "run", "a", stage.admin, "--", "sh", "-c", "read x; echo got $x", typed="it\n")
    assert shown.code == 0 and "got it" in shown.out


def test_run_passes_a_signal_on(stage, tmp_path):
    command, runs = script(tmp_path)
    with cli.started(tmp_path, "lease", "run", "a", stage.admin, "--", *command) as (process, _):
        wait_for(runs, "the command to start")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM and not holder(stage)
    wait_for(lambda: not runs(), "the command to stop")


def test_run_stops_a_stubborn_command_when_the_lease_is_taken_away(stage, tmp_path):
    command, runs = script(tmp_path, on_term="trap '' TERM")
    with cli.started(tmp_path, "lease", "run", "a", stage.admin, "--duration=12s", "--", *command) as (
        process,
        printed,
    ):
        wait_for(runs, "the command to start")
        stage.lease(keys.MAINTENANCE_LEASES, "a", holder="kubeadm-bob")
        assert process.wait(60) == 1 and "kubeadm-bob has taken it" in printed()
    wait_for(lambda: not runs(), "the command to stop")
    assert holder(stage) == "kubeadm-bob"


def test_run_stops_its_command_when_the_lease_cannot_be_renewed(stage, tmp_path):
    command, runs = script(tmp_path)
    with cli.started(tmp_path, "lease", "run", "a", stage.admin, "--duration=8s", "--", *command) as (process, printed):
        wait_for(runs, "the command to start")
        stage.plane.pause_api()
        try:
            wait_for(lambda: not runs(), "the command to stop")
        finally:
            stage.plane.resume_api()
        assert process.wait(60) == 1 and "could not be renewed in time" in printed()
