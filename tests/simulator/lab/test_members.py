"""A control plane of three, whose programs share the fate of their machines."""

import pytest

from fencing.api.objects import Lease, Meta, Node
from fencing.errors import UsageError
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from fencing_simulator.lab import ControlPlane, Lab
from tests.support.wait import wait_for

SLICE = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"


def test_too_many_nodes_are_refused():
    with pytest.raises(UsageError, match="up to 5 nodes"):
        ControlPlane(nodes=6)


def answer_of(ask):
    try:
        return ask()
    except ApiError:
        return None


@pytest.mark.system
def test_a_member_dies_with_its_machine_keeps_its_endpoint_for_a_while_and_comes_back():
    with Lab(control_plane_nodes=3) as lab:
        plane, client = lab.plane, lab.client
        plane.start_workload_controllers()
        for name in plane.members:
            lab.add_machine(name, device=None)

        def endpoints():
            return {each["addresses"][0] for each in client.request("GET", SLICE)["endpoints"]}

        def manager_host():
            lease = answer_of(lambda: client.get(Lease, "kube-system/kube-controller-manager"))
            return lease and (lease.spec.holder_identity or "").partition("_")[0]

        assert all(node.control_plane for node in client.list(Node))
        victim = lab.machines[wait_for(manager_host, "the controller manager to lead")]
        member = plane.members[victim.name]
        plane.move_etcd_leader(victim.name)
        assert member.etcd.leads
        backup = plane.back_up_etcd()

        # A client that is cut off stays so, though it knows the servers' own addresses.
        link = plane.proxy()
        outsider = Client(str(plane.write_kubeconfig(server=link.url)), direct=True)
        wait_for(lambda: outsider.get(Node, "absent") or (outsider.list(Node) and outsider.router.route.address))
        link.cut()
        assert answer_of(lambda: outsider.get(Node, victim.name, timeout=3)) is None

        victim.panic()
        assert victim.ip in wait_for(lambda: answer_of(endpoints))
        with pytest.raises(ApiError, match="timed out"):
            Client(str(plane.write_kubeconfig(server=f"https://{victim.ip}:{plane.port}")), timeout=1).list(Node)
        wait_for(lambda: victim.ip not in endpoints(), "the dead endpoint to go")
        wait_for(lambda: manager_host() in plane.members.keys() - {victim.name}, "another manager to take over")
        client.create(Lease(Meta("after-the-backup", "default")))

        victim.reboot()
        wait_for(lambda: victim.ip in endpoints(), "the endpoint to come back", timeout=120)
        assert member.answers("/apis/coordination.k8s.io/v1/namespaces/default/leases/after-the-backup")

        plane.stop_workload_controllers()
        plane.restore_etcd(backup)
        assert wait_for(lambda: answer_of(lambda: [client.list(Lease, namespace="default")])) == [[]]
