"""The commands for planned work warn when the control plane cannot spare a node, and store the request all the same."""

from fencing.api import keys
from fencing.api.maintenance import NodeMaintenance
from tests.support.cli import Stage

COMMANDS = (["maintain"], ["maintain", "--power-off"], ["retire", "--dry-run"], ["reboot"], ["drill"])


def test_each_warns_only_once_the_quorum_is_at_stake(cluster):
    stage, role = Stage(cluster), {keys.CONTROL_PLANE_LABELS[0]: ""}
    for name in "abc":
        stage.node(name, labels=role)
    stage.node("worker")

    def warned(name):
        results = [stage.run(command, name, *flags) for command, *flags in COMMANDS]
        assert [each.code for each in results] == [0] * len(COMMANDS), results
        return {f"Taking {name} down would cost the quorum" in each.err for each in results}

    assert warned("a") == {False}
    stage.node("c", ready="False", labels=role)
    assert warned("worker") == {False}
    assert warned("b") == {True}
    stored = sorted(each.spec.then for each in stage.client.list(NodeMaintenance) if each.spec.node_name == "b")
    assert stored == ["Drill", "PowerOff", "Reboot"]
