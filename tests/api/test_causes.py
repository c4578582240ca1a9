"""A likely cause claims no more than the record shows, and never blames the node for what the fence did."""

import pytest

from fencing.api import causes
from fencing.api.fence import CrashRecord, Entry, FenceSpec, FenceStatus, NodeFence
from fencing.api.objects import Meta
from fencing.api.records import BadCondition, Evidence, LogRead, Symptoms

EARLY, ACTED, LATE = (f"2030-01-01T03:00:{second}Z" for second in (10, 30, 31))
CRASH, LOSS = "OS Critical Stop: run-time critical stop", "Power Supply AC lost"
SILENT = {"heartbeat_late": True, "kernel": "Silent"}


@pytest.mark.parametrize(
    ("seen", "event", "step", "expected"),
    [
        (SILENT, (CRASH, EARLY), "Interrupting", "Its kernel crashed"),
        (SILENT, (CRASH, LATE), "Interrupting", "It was cut off from the network, or it froze"),
        (SILENT, (CRASH, None), "PoweringOff", "Its kernel crashed"),
        (SILENT, (LOSS, EARLY), "PoweringOff", "It lost its power:"),
        (SILENT, (LOSS, LATE), "PoweringOff", "It was cut off"),
        (SILENT, (LOSS, None), "PoweringOff", "It was cut off"),
        (SILENT, ("The power input for power supply 1 is lost.", LATE), "Fenced", "It lost its power:"),
        (SILENT | {"power": "On"}, (LOSS, EARLY), "PoweringOff", "It was cut off"),
        (SILENT | {"power": "Off"}, None, "Fenced", "It lost its power, or someone switched it off"),
        (SILENT, None, "Revoking", "Unknown: nothing on it answered"),
        (SILENT | {"agent": "Answered"}, None, "PoweringOff", "Its kubelet hung, or could not reach"),
        ({"heartbeat_late": True}, None, "PoweringOff", "Unknown: its heartbeat stopped"),
        ({"conditions": (BadCondition("KernelDeadlock", "True"),)}, None, "PoweringOff", "It had KernelDeadlock=True"),
        ({}, ("Watchdog: hard reset", LATE), "Revoking", "We had seen nothing wrong"),
    ],
)
def test_the_cause_follows_from_what_came_before_the_fence(seen, event, step, expected):
    log = {"evidence": (Evidence("bmc", *event),), "logs_read": (LogRead("bmc", "Read"),)} if event else {}
    assert cause(symptoms=Symptoms(EARLY, **seen), steps=(Entry(step, ACTED),), **log).startswith(expected)


def test_a_crash_kernel_s_word_is_a_cause_unless_we_asked_for_the_crash():
    assert cause(crash=CrashRecord(noticed=True)).startswith("Its kernel crashed")
    assert cause(crash=CrashRecord(noticed=True, interrupted=True)) == cause() == ""


def cause(**status):
    return causes.of_fence(NodeFence(Meta("f"), FenceSpec("n"), FenceStatus(**status)))
