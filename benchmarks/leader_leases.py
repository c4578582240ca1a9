"""From a panic until the pod runs elsewhere, when the dead node led kube-controller-manager."""

from collections.abc import Iterable

from benchmarks.rig import control_plane
from benchmarks.rig.waiting import until
from benchmarks.table import Row
from fencing.api.objects import Lease
from fencing.errors import FencingError
from fencing_simulator.lab import Lab, Machine


def run(quick: bool) -> Iterable[Row]:
    for expire in (False, True):
        with control_plane.cluster(expireLeaderLeases=expire) as lab:
            samples = [_panic_to_running(lab, f"db{number}") for number in range(1 if quick else 5)]
        setting = f"`expireLeaderLeases: {str(expire).lower()}`"
        yield Row(f"Panic until the pod runs elsewhere: the node led kube-controller-manager, {setting}", samples)


def _panic_to_running(lab: Lab, name: str) -> float:
    control_plane.settle(lab)
    victim, pod = until(lambda: _leading_manager(lab), "kube-controller-manager to lead"), f"{name}-0"
    lab.add_stateful_set(name, prefer=victim.name, **control_plane.ON_CONTROL_PLANE)
    if lab.truth.running(pod) != [victim.name]:
        raise FencingError(f"{pod} did not start on {victim.name}")
    victim.boot_time = None  # Its own controller manager must not come back before the pod has moved.
    with control_plane.timing(lab, victim) as stopwatch:
        stopwatch.panic_to_release()
        moved = until(
            lambda: next((run for run in lab.truth.runs if run.pod == pod and run.node != victim.name), None),
            f"{pod} to run elsewhere",
        )
    victim.boot_time = 0.3
    until(lambda: victim.bmc.on, f"{victim.name} to be switched on")
    victim.reboot()
    return moved.start - stopwatch.died


def _leading_manager(lab: Lab) -> Machine | None:
    lease = lab.client.get(Lease, "kube-system/kube-controller-manager")
    return lab.machines.get((lease.spec.holder_identity or "").partition("_")[0]) if lease else None
