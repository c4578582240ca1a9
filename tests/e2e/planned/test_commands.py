"""`maintain`, `resume` and `retire`, as an admin runs them against a real controller."""

from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from tests.support import cli
from tests.support.planned import (
    add_pod,
    cordoned,
    declare,
    lifecycle,
    set_budget,
    set_hook,
    untouched,
    wait_lifecycle,
    wait_maintenance,
)
from tests.support.wait import wait_for


def test_maintain_previews_names_what_blocks_and_waits_and_resume_undoes_it(lab, tmp_path):
    lab.start_controller(wait=False)
    lab.add_machine("a", device=None, labels={"rack": "7"})
    stage = cli.Stage(lab.plane)
    add_pod(lab, "web", "a")
    add_pod(lab, "db", "a", priority=10)
    add_pod(lab, "static", "a", metadata={"annotations": {"kubernetes.io/config.mirror": "hash"}})
    set_budget(lab, "keep-db", "db", allowed=0)

    shown = stage.run("maintain", "a", "--dry-run")
    assert [shown.row(f"default/{pod}")[1:3] for pod in ("web", "db", "static")] == [
        ["go", "1"],
        ["wait", "2"],
        ["stay", "-"],
    ]
    assert "would evict 2 pods. It would be blocked by default/keep-db" in shown.out
    assert stage.run("maintain", "a", "--dry-run", "-o", "json").json()["pods"][1]["blockedBy"] == ["default/keep-db"]
    assert "did not agree" in cli.run_on_terminal("maintain", "a", stage.admin, typed="n\n").out
    assert "no node 'b'" in stage.run("maintain", "b").error
    assert not lab.client.list(NodeMaintenance)

    assert stage.run("maintain", "a", "--stage", "cordon", "--reason", "disks", "--wait").code == 0
    assert cordoned(lab, "a") and untouched(lab, "web")
    with cli.started(tmp_path, "maintain", "a", "--wait", stage.admin) as (process, printed):
        wait_for(lambda: "PodDisruptionBudget default/keep-db" in printed(), printed)
        assert "1 pod left: default/db" in printed() and process.poll() is None
        assert "default/keep-db" in stage.run("maintain", "a", "--timeout", "3s").error
        set_budget(lab, "keep-db", "db", allowed=1)
        assert process.wait(60) == 0 and "a is drained" in printed()
    assert lab.client.get(NodeMaintenance, "a").spec.reason == "disks"

    assert "a is uncordoned" in stage.run("resume", "a", "--wait").out and not cordoned(lab, "a")
    assert "in no maintenance" in stage.run("resume", "a").out
    declare(lab, "rack", nodeSelector={"matchLabels": {"rack": "7"}})
    assert "fencing resume rack" in stage.run("resume", "a").error
    assert stage.run("maintain", "a", "--wait", "-o", "json").json()["status"]["drained"] == 1
    assert "NodeMaintenance rack still holds a" in stage.run("resume", "a", "--wait").err
    wait_maintenance(lab, "a", "Completed")
    assert cordoned(lab, "a")
    assert stage.run("resume", "rack", "--wait").code == 0 and not cordoned(lab, "a")


def test_retire_previews_asks_can_be_withdrawn_and_waits_until_the_node_is_gone(lab, tmp_path):
    lab.start_controller(wait=False)
    machine = lab.add_machine("a")
    stage = cli.Stage(lab.plane)
    add_pod(lab, "web", "a")
    set_hook(lab, "a", "app-operator", "preDrain", "Migrate")

    shown = stage.run("retire", "a", "--dry-run")
    assert shown.row("default/web")[1] == "go" and "Migrate of app-operator" in shown.out and "a-bmc" in shown.out
    assert "did not agree" in cli.run_on_terminal("retire", "a", stage.admin, typed="y\n").out
    assert not lifecycle(lab, "a").spec.retire

    assert stage.run("retire", "a").code == 0
    wait_lifecycle(lab, "a", reason="HookPresent")
    assert stage.run("retire", "a", "--cancel", "--wait").code == 0 and not lab.client.get(Node, "a").spec.taints

    with cli.started(tmp_path, "retire", "a", "--wait", stage.admin) as (process, printed):
        wait_for(lambda: "Migrate of app-operator" in printed(), printed)
        set_hook(lab, "a", "app-operator")
        assert process.wait(60) == 0 and "Node a is gone" in printed()
    assert not lab.client.get(Node, "a") and not machine.bmc.on
