"""What `check` says of a policy whose watchdog would cut a crash dump short."""

import pytest

from fencing.api.objects import Meta
from fencing.api.policy import CrashDump, FencingPolicy, PolicySpec, SelfFence
from fencing.cli.reports.readiness import configuration_warnings
from fencing.cli.reports.snapshot import Snapshot


@pytest.mark.parametrize(
    ("crash_dump", "self_fence", "advice"),
    [
        (None, SelfFence(), []),
        (CrashDump(), SelfFence(), ["30s or more."]),
        (CrashDump(), SelfFence(watchdog_timeout="30s"), []),
        (CrashDump(), SelfFence(enabled=False), []),
        (CrashDump(interrupt=True), SelfFence(watchdog_timeout="30s"), ["55s or more."]),
        (CrashDump(interrupt=True), SelfFence(watchdog_timeout="55s"), []),
    ],
)
def test_a_watchdog_that_would_fire_before_the_crash_kernel_starts_draws_a_warning(crash_dump, self_fence, advice):
    policy = FencingPolicy(Meta("all"), PolicySpec(crash_dump=crash_dump, self_fence=self_fence))
    warnings = configuration_warnings(Snapshot([], "node-fencing", 0), [policy], [])
    assert [each.partition(" Use ")[2] for each in warnings] == advice
