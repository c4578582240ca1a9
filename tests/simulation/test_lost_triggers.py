"""A policy's status warns when its own list of conditions has replaced the default triggers on Ready."""

import pytest

from fencing.api import keys
from fencing.api.policy import ConditionTrigger, FencingPolicy, PolicySpec, Triggers
from simulation.story import Story

DEADLOCK, UNKNOWN = ConditionTrigger("KernelDeadlock", "True", "1m"), ConditionTrigger("Ready", "Unknown", "1m")
UNREADY = ConditionTrigger("Ready", "False", "1m")


@pytest.mark.parametrize(
    ("conditions", "lost"),
    [((), 2), ((DEADLOCK,), 2), ((DEADLOCK, UNREADY), 1), ((DEADLOCK, UNKNOWN), 0), (Triggers().conditions, 0)],
)
def test_the_status_names_each_lost_trigger_and_the_policy_stays_valid(conditions, lost):
    story = Story(policy=PolicySpec(triggers=Triggers(conditions=conditions)))
    said = {each.type: each for each in story.api.get(FencingPolicy, "policy").status.conditions}
    assert said[keys.POLICY_VALID].status == "True" and said[keys.COVERS_READY].status == str(not lost)
    assert said[keys.COVERS_READY].message.count("{type: Ready") == lost
