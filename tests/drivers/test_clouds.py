"""The cloud drivers: their real libraries against moto and the two stand-ins."""

import gzip
import json
import logging
import re
import subprocess
import sys
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest

from fencing_drivers import ConfigError, Power
from fencing_drivers.conformance import Conformance, Device
from tests.support import clouds
from tests.support.web import certificate, serve

SCALE_SET = "/virtualMachineScaleSets/pool/virtualMachines/3"
every_cloud = pytest.mark.parametrize("cloud", ["aws", "gce", "azure"], indirect=True)


def only(name):
    return pytest.mark.parametrize("cloud", [name], indirect=True)


@pytest.fixture
def cloud(request, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(cert := certificate(tmp_path)))
    makers = {"aws": clouds.ec2, "gce": clouds.gce, "azure": lambda: clouds.azure(cert)}
    with makers.get(request.param, lambda: clouds.azure(cert, SCALE_SET))() as made:
        made.name = request.param
        yield made


@pytest.fixture
def switch(cloud, connect):
    return connect(cloud.address, cloud.options, cloud.secret)


def ec2_error(status, code):
    return (
        status,
        f"<Response><Errors><Error><Code>{code}</Code><Message>no</Message></Error></Errors></Response>".encode(),
    )


def last_command(cloud):
    return next(r for r in reversed(cloud.requests) if r.method == "POST" and b"Describe" not in r.body)


@every_cloud
class TestClouds(Conformance):
    @pytest.fixture
    def device(self, cloud):
        return Device(
            address=cloud.address,
            options=cloud.options,
            secret=cloud.secret,
            wrong_secret=getattr(cloud, "wrong_secret", None),
            uuid=clouds.VM_ID if cloud.name == "azure" else None,
            is_on=cloud.is_on,
            at_port=lambda old, port: replace(old, options={**old.options, "endpoint": f"https://127.0.0.1:{port}"}),
        )


@pytest.mark.parametrize(
    ("cloud", "hardest"),
    [
        ("aws", {"Action": "StopInstances", "Force": "true", "SkipOsShutdown": "true"}),
        ("gce", {"noGracefulShutdown": "true"}),
        ("azure", {"skipShutdown": "true"}),
        ("azure scale set", {"skipShutdown": "true"}),
    ],
    indirect=["cloud"],
)
def test_the_stop_is_the_hardest_there_is(cloud, switch, hardest):
    assert switch.set(Power.OFF, 60).error == ""
    stop = last_command(cloud)
    assert hardest.items() <= (stop.query | dict(parse_qsl(stop.body.decode()))).items()


@pytest.mark.parametrize(
    ("cloud", "states"),
    [
        ("gce", {"TERMINATED": "Off", "STOPPING": "", "PENDING_STOP": "", "SUSPENDED": "", "REPAIRING": ""}),
        ("azure", {"deallocated": "Off", "stopping": "", "deallocating": "", "unknown": "", "starting": ""}),
    ],
    indirect=["cloud"],
)
def test_only_a_state_in_which_nothing_runs_is_off(cloud, switch, states):
    for cloud.state, expected in states.items():
        outcome = switch.read(60)
        assert outcome.power is Power(expected or "Unknown")
        assert expected or cloud.state in outcome.error


@only("aws")
def test_only_a_stopped_or_terminated_ec2_instance_is_off(cloud, switch):
    for state, reason, expected in [
        ("terminated", "", Power.OFF),
        ("stopping", "", Power.UNKNOWN),
        ("shutting-down", "", Power.UNKNOWN),
        ("pending", "", Power.UNKNOWN),
        ("stopped", "Client.UserInitiatedHibernate", Power.UNKNOWN),
    ]:
        instance = f"<instanceId>{cloud.id}</instanceId><instanceState><name>{state}</name></instanceState>"
        instance += f"<stateReason><code>{reason}</code></stateReason>"
        found = f"<reservationSet><item><instancesSet><item>{instance}</item></instancesSet></item></reservationSet>"
        cloud.fault = 200, f"<DescribeInstancesResponse>{found}</DescribeInstancesResponse>".encode()
        assert switch.read(60).power is expected, state


@only("azure")
def test_a_hibernated_azure_machine_is_not_off(cloud, switch):
    cloud.state, cloud.more_codes = "deallocated", ["HibernationState/Hibernated"]
    assert "hibernated" in switch.read(60).error


@every_cloud
def test_not_found_is_not_off(cloud, connect, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    outcome = connect(cloud.address[:-2] + "00", cloud.options, cloud.secret).read(60)
    assert (outcome.power, outcome.cause) == (Power.UNKNOWN, "DeviceError")
    assert "notfound" in outcome.error.lower()


@pytest.mark.parametrize(
    ("cloud", "throttled"),
    [
        ("aws", ec2_error(503, "RequestLimitExceeded")),
        ("gce", (403, {"error": {"message": "slow down", "errors": [{"reason": "rateLimitExceeded"}]}})),
        ("azure", (429, {"error": {"code": "TooManyRequests", "message": "slow down"}}, {"Retry-After": 60})),
    ],
    indirect=["cloud"],
)
def test_a_throttled_reply_is_not_off(cloud, switch, throttled):
    assert switch.read(60).power is Power.ON
    cloud.fault = throttled
    outcome = switch.set(Power.OFF, 1.5)
    assert (outcome.power, outcome.cause, outcome.sent) == (Power.UNKNOWN, "DeviceError", False)
    assert "throttling" in outcome.error


@every_cloud
def test_a_redirect_is_not_followed(cloud, switch):
    assert switch.read(60).power is Power.ON
    with serve(lambda request: (200, {})) as elsewhere:
        cloud.fault = 307, {}, {"Location": elsewhere.url}
        assert switch.read(0.5).power is Power.UNKNOWN
    assert elsewhere.requests == []


@only("aws")
def test_ec2_can_refuse_the_login(cloud, switch):
    cloud.fault = ec2_error(401, "AuthFailure")
    assert switch.read(60).cause == "LoginRefused"


@every_cloud
def test_debug_logs_hold_no_secret(cloud, connect, caplog):
    caplog.set_level(logging.DEBUG)
    secret = cloud.secret | ({"token": clouds.TOKEN} if cloud.name == "aws" else {})
    assert connect(cloud.address, cloud.options, secret).read(60).error == ""
    assert caplog.text and clouds.TOKEN not in caplog.text and secret.get("password", "PRIVATE KEY") not in caplog.text


@pytest.mark.parametrize("cloud", ["gce", "azure"], indirect=True)
def test_a_wrong_key_is_a_refused_login(cloud, connect):
    assert connect(cloud.address, cloud.options, cloud.wrong_secret).read(60).cause == "LoginRefused"


@only("gce")
def test_a_local_ssd_is_kept(cloud, switch):
    cloud.disks.append({"type": "SCRATCH"})
    assert switch.set(Power.OFF, 60).error == ""
    assert last_command(cloud).query["discardLocalSsd"] == "false"


@every_cloud
def test_with_no_secret_the_usual_chain_logs_in(cloud, connect, monkeypatch, tmp_path):
    (tmp_path / "key.json").write_text(cloud.secret.get("credentials.json", ""))
    for name, value in {
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json"),
        "GOOGLE_CLOUD_PROJECT": "shop",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AZURE_TENANT_ID": "tenant-1",
        "AZURE_CLIENT_ID": "client-1",
        "AZURE_CLIENT_SECRET": "dummy-client-secret",
    }.items():
        monkeypatch.setenv(name, value)
    assert connect(cloud.address, cloud.options).read(60).error == ""


AZURE = f"azure://{clouds.SUBSCRIPTION}/virtualMachines"


@pytest.mark.parametrize(
    "address",
    [
        "aws:///us-east-1a/i-0123456789abcdef0",
        "aws:///us-west-2-lax-1a/i-0123456789abcdef0",
        "aws:///us-east-1-wl1-bos-wlz-1/i-01234567",
        "gce://example.com:shop/us-central1-a/gke-pool-1-abcd",
        f"{AZURE}/worker_1".replace("resourceGroups/shop", "resourcegroups/MC_shop_(1)"),
    ],
)
def test_provider_ids_are_addresses(address, connect):
    connect(address).close()


@pytest.mark.parametrize(
    ("address", "options", "secret", "says"),
    [
        ("aws://host.invalid/us-east-1a/i-01234567", {}, {}, "aws:///ZONE/ID"),
        ("aws:///us-east-1.invalid#a/i-01234567", {}, {}, "aws:///ZONE/ID"),
        ("aws:///s3-us-west-1a/i-01234567", {}, {}, "aws:///ZONE/ID"),
        ("aws:///xx-nowhere-1a/i-01234567", {}, {}, "not a known public region"),
        ("aws:///cn-north-1a/i-01234567", {}, {}, "not a known public region"),
        ("aws:///us-east-1a/i-01234567", {"region": "eu-west-1"}, {}, "not the option region"),
        ("aws:///us-east-1a/i-01234567", {"endpoint": "http://host.invalid"}, {}, "https"),
        ("aws:///us-east-1a/i-01234567", {"endpoint": "host.invalid"}, {}, "URL"),
        ("aws:///us-east-1a/i-01234567", {}, {"key": "x"}, "no key 'username'"),
        ("gce://shop/zone/../other", {}, {}, "gce://PROJECT"),
        ("gce://shop/zone/worker-1?x=", {}, {}, "gce://PROJECT"),
        ("gce://shop/zone/a", {}, {"credentials.json": json.dumps({"type": "external_account"})}, "service account"),
        (f"{AZURE}/..", {}, {}, "azure:///subscriptions"),
        (f"{AZURE}/worker-1/runCommand", {}, {}, "azure:///subscriptions"),
        (f"{AZURE}/a".replace(":///", "://host.invalid/"), {}, {}, "azure:///subscriptions"),
        (f"{AZURE}/a", {}, {"tenant": "a/b", "username": "u", "password": "long-enough"}, "tenant"),
    ],
)
def test_an_address_selects_an_instance_and_nothing_else(address, options, secret, says, connect):
    with pytest.raises(ConfigError, match=says):
        connect(address, options, secret)


def test_a_missing_extra_is_named_with_its_command():
    program = """
import sys
from fencing_drivers.switch import ConfigError, Switch
sys.modules.update(botocore=None, google=None, azure=None)
for scheme in ("aws", "gce", "azure"):
    try:
        Switch(scheme + "://", {}, {})
    except ConfigError as error:
        print(error)
"""
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    for extra, line in zip(("aws", "gce", "azure"), lines.splitlines(), strict=True):
        assert "pip install" in line and f"[{extra}]" in line


@every_cloud
def test_an_ordinary_instance_passes_its_check(cloud, switch):
    outcome = switch.check(60)
    assert (outcome.error, outcome.warning, cloud.is_on()) == ("", "", True)


@only("aws")
@pytest.mark.parametrize(("kind", "says"), [("one-time", "cannot stop a one-time Spot"), ("persistent", "")])
def test_a_spot_instance_passes_its_check_only_if_it_can_be_stopped(cloud, connect, kind, says):
    launch = {"LaunchSpecification.ImageId": "ami-1", "LaunchSpecification.InstanceType": "t3.small"}
    made = cloud.call(Action="RequestSpotInstances", SpotPrice="1", Type=kind, **launch)
    instance = re.search(r"i-[0-9a-f]{17}", made)[0]
    switch = connect(f"aws:///us-east-1a/{instance}", cloud.options, cloud.secret)
    outcome = switch.check(60)
    assert (says in outcome.error, outcome.cause, outcome.warning) == (True, "BadConfig" if says else "", "")
    cloud.faults["DescribeSpotInstanceRequests"] = ec2_error(403, "UnauthorizedOperation")
    assert "ec2:DescribeSpotInstanceRequests" in switch.check(60).warning


@only("aws")
def test_stop_protection_fails_the_check(cloud, switch):
    cloud.call(Action="ModifyInstanceAttribute", InstanceId=cloud.id, **{"DisableApiStop.Value": "true"})
    assert "stop protection" in switch.check(60).error


@only("aws")
def test_an_auto_scaling_group_is_warned_of(cloud, switch):
    tag = {"ResourceId.1": cloud.id, "Tag.1.Key": "aws:autoscaling:groupName", "Tag.1.Value": "pool-1"}
    cloud.call(Action="CreateTags", **tag)
    assert "group pool-1 replaces a stopped instance" in switch.check(60).warning


@only("gce")
def test_a_managed_instance_group_is_warned_of(cloud, switch):
    cloud.metadata.append({"key": "created-by", "value": "projects/1/zones/z/instanceGroupManagers/pool-1"})
    assert "group pool-1 recreates a stopped instance" in switch.check(60).warning


@only("aws")
def test_a_refusal_with_status_400_costs_one_request(cloud, switch):
    cloud.fault = ec2_error(400, "AuthFailure")
    assert (switch.set(Power.OFF, 10).cause, len(cloud.requests)) == ("LoginRefused", 1)


@every_cloud
def test_a_reply_that_unpacks_to_a_huge_one_is_refused(cloud, switch, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    cloud.fault = 200, gzip.compress(b" " * (2 << 20)), {"Content-Encoding": "gzip"}
    assert "larger than 1 MiB" in switch.read(60).error
