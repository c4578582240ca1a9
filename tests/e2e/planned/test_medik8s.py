"""Holding medik8s's Lease along with ours, under the shipped rights and the binding that the manual gives."""

import time

from fencing.api import keys, locks, times
from fencing.api.objects import Lease
from tests.support.manual import blocks
from tests.support.planned import declare, move, release_lease, take_lease, wait_maintenance
from tests.support.wait import wait_for


def keeps_medik8s_out(lab, node):
    """As medik8s judges it: by the times alone, and not if it was renewed in the future."""
    lease = lab.client.get(Lease, locks.medik8s_key_of(node))
    renewed = lease and times.parse(lease.spec.renew_time)
    return bool(renewed and renewed <= time.time() <= renewed + lease.spec.lease_duration_seconds)


def test_medik8s_is_kept_out_while_the_maintenance_lease_is_held_and_a_missing_right_is_reported(lab):
    lab.plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": keys.MEDIK8S_LEASES}})
    lab.start_controller(wait=False)
    for name in ("unbound", "ours", "script"):
        lab.add_machine(name, device=None)
    declare(lab, "unbound")
    wait_maintenance(lab, "unbound", "Drained")
    wait_for(lambda: "create rolebinding" in lab.plane.kubectl("get", "events").stdout, "the warning")

    commands = (words for block in blocks("docs/planned-work.md") if block.language == "sh" for words in block.commands)
    lab.plane.kubectl(*next(words for words in commands if "rolebinding" in words)[1:])
    account = "--as=system:serviceaccount:node-fencing:node-fencing-controller"
    question = ("auth", "can-i", "create", "leases", "-n", keys.MEDIK8S_LEASES, account)
    wait_for(lambda: lab.plane.kubectl(*question, check=False).returncode == 0, "the binding to take effect")

    declare(lab, "ours")
    take_lease(lab, "script", "firmware-job")
    wait_for(lambda: keeps_medik8s_out(lab, "ours") and keeps_medik8s_out(lab, "script"), "medik8s's Leases")
    wait_maintenance(lab, "ours", "Drained")
    assert "belongs to medik8s" not in lab.fencing("lease", "show", "script").stdout
    move(lab, "ours", "Complete")
    release_lease(lab, "script")
    wait_for(lambda: not (keeps_medik8s_out(lab, "ours") or keeps_medik8s_out(lab, "script")), "their release")
