"""Our pods under the rules of common distributions. OpenShift's own admission does not run here, but its RBAC does."""

import json

import pytest

from fencing.cli.main import main
from fencing.install import manifests, names
from fencing.install.settings import Controller, NetworkPolicy, Settings
from fencing_simulator.lab import ControlPlane
from tests.support.cli import run
from tests.support.wait import wait_for

CRITICAL = ["system-node-critical", "system-cluster-critical"]
EVERYTHING = Settings(openshift=True, controller=Controller(host_network=True), network_policy=NetworkPolicy(True))


@pytest.fixture(scope="module")
def quota_control_plane(tmp_path_factory):
    """An API server that admits a pod of a system priority class only where a quota covers it."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": CRITICAL}
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    rule = {"kind": "ResourceQuotaConfiguration", "limitedResources": [{"resource": "pods", "matchScopes": [scope]}]}
    plugins = [{"name": "ResourceQuota", "configuration": version | rule}]
    path = tmp_path_factory.mktemp("admission") / "admission.json"
    path.write_text(json.dumps(version | {"kind": "AdmissionConfiguration", "plugins": plugins}))
    with ControlPlane([f"--admission-control-config-file={path}"]) as plane:
        plane.checkpoint()
        yield plane


@pytest.fixture
def like_gke(quota_control_plane):
    yield quota_control_plane
    quota_control_plane.reset()


def pod_of(part, settings=manifests.DEFAULTS):
    return manifests.parts(settings=settings)[part][0]["spec"]["template"]["spec"]


def test_both_pods_are_admitted_under_a_quota_rule_like_gkes(like_gke):
    def refusal(part):
        metadata = {"name": part, "namespace": names.APP}
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_of(part)})
        return like_gke.kubectl("create", "--dry-run=server", "-f-", stdin=pod, check=False).stderr

    like_gke.apply(*manifests.namespaces(names.APP))
    for part in ("controller", "agent"):
        wait_for(lambda part=part: "insufficient quota" in refusal(part), "the rule to refuse a pod with no quota")

    like_gke.apply(*manifests.objects())

    for part in ("controller", "agent"):
        wait_for(lambda part=part: not refusal(part), lambda part=part: refusal(part))


def test_on_openshift_each_account_may_use_one_constraint_until_the_uninstall(like_gke):
    def may_use(account, constraint):
        resource = {"group": "security.openshift.io", "resource": "securitycontextconstraints", "name": constraint}
        asked = {"verb": "use", "namespace": names.APP, **resource}
        spec = {"user": f"system:serviceaccount:{names.APP}:{account}", "resourceAttributes": asked}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return like_gke.client.request("POST", path, {"spec": spec})["status"]["allowed"]

    like_gke.apply(*manifests.objects(settings=EVERYTHING))
    wait_for(lambda: may_use(names.AGENT, "privileged") and may_use(names.CONTROLLER, "hostnetwork-v2"), "the rights")
    assert not may_use(names.CONTROLLER, "privileged")

    assert run("uninstall", f"--kubeconfig={like_gke.kubeconfig}").code == 0

    kinds = "clusterroles,clusterrolebindings,networkpolicies,resourcequotas"
    assert "fencing" not in like_gke.kubectl("get", kinds, "-A", "-o", "name").stdout


def test_on_openshift_the_controller_asks_for_no_user_id(capsys):
    assert main(["manifests", "--openshift", "--host-network", "-o", "json"]) == 0
    (deployment,) = (each for each in json.loads(capsys.readouterr().out)["items"] if each["kind"] == "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert pod["hostNetwork"] and pod_of("controller")["securityContext"]["runAsUser"]


def test_only_an_install_that_asks_for_it_may_make_network_fences(capsys):
    for flags in ([], ["--storage-fence"]):
        assert main(["manifests", *flags]) == 0
        assert ("networkfences" in capsys.readouterr().out) == bool(flags)


def test_the_agent_has_one_role_binding_so_that_its_removal_is_noticed():
    bindings = [each for each in manifests.every_object(names.APP) if each["kind"] == "RoleBinding"]
    assert sum(subject["name"] == names.AGENT for each in bindings for subject in each["subjects"]) == 1
