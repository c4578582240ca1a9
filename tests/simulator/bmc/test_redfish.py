"""What only Redfish has: two kinds of login, TLS, and the habits of real services that a driver must cope with."""

import hashlib
import socket
import ssl

import pytest
import requests

from tests.support.bmc_clients import RESET, SESSIONS, SYSTEM, Failed, Refused
from tests.support.wait import wait_for


@pytest.fixture
def client(bmc, connect):
    return connect(bmc, "redfish").login()


def reset_action(client):
    return client.get(SYSTEM)["Actions"]["#ComputerSystem.Reset"]


def test_only_the_service_root_needs_no_login(bmc, connect):
    client = connect(bmc, "redfish")
    systems = client.get("/redfish/v1/")["Systems"]["@odata.id"]
    for login in ({}, {"auth": ("admin", "wrong")}, {"headers": {"X-Auth-Token": "guess"}}):
        assert client.request("GET", systems, **login).status_code == 401
        assert client.request("POST", RESET, json={"ResetType": "ForceOff"}, **login).status_code == 401
    assert bmc.on


@pytest.mark.parametrize(("kind", "basic", "session"), [("both", 200, 201), ("basic", 200, 405), ("session", 401, 201)])
def test_kinds_of_login(bmc, connect, kind, basic, session):
    bmc.set_faults(redfish_auth=kind)
    client = connect(bmc, "redfish")
    assert client.request("GET", SYSTEM, auth=("admin", "password")).status_code == basic
    assert client.request("POST", SESSIONS, json={"UserName": "admin", "Password": "password"}).status_code == session


def test_a_token_dies_with_its_session(client):
    assert client.get(SESSIONS)["Members"] == [{"@odata.id": client.session}]
    client.logout()
    with pytest.raises(Refused):
        client.read()


def test_tls_is_verified_by_the_secret_or_the_fingerprint(bmc_simulator, connect, tmp_path):
    machine = bmc_simulator.add("a", tls=True)
    client = connect(machine, "redfish")
    with pytest.raises(requests.exceptions.SSLError):
        client.login()
    (tmp_path / "ca.crt").write_text(machine.secret("redfish")["ca.crt"])
    client.http.verify = str(tmp_path / "ca.crt")
    assert client.login().read() == "on"
    served = ssl.get_server_certificate((machine.host, machine.port("redfish")))
    assert hashlib.sha256(ssl.PEM_cert_to_DER_cert(served)).hexdigest() == machine.fingerprint


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_tls_needs_a_client_that_allows_it(bmc_simulator):
    machine = bmc_simulator.add("a", tls=True)
    context = ssl.create_default_context(cadata=machine.secret("redfish")["ca.crt"])

    def version():
        plain = socket.create_connection((machine.host, machine.port("redfish")), 30)
        with context.wrap_socket(plain, server_hostname=machine.host) as connection:
            return connection.version()

    assert version() == "TLSv1.3"
    machine.set_faults(old_tls=True)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        version()
    context.minimum_version = ssl.TLSVersion.TLSv1
    context.set_ciphers("ALL:@SECLEVEL=0")
    assert version() == "TLSv1"


def test_a_wrong_password_can_get_400(bmc, connect):
    bmc.set_faults(refusal_status="400")
    client = connect(bmc, "redfish")
    assert client.request("POST", SESSIONS, json={"UserName": "admin", "Password": "x"}).status_code == 400
    assert client.request("GET", SYSTEM, auth=("admin", "x")).status_code == 400
    assert client.request("GET", SYSTEM, headers={"X-Auth-Token": "ended"}).status_code == 401
    assert bmc.failed_logins == 2


def test_a_silent_bmc_does_not_answer_the_tls_handshake(bmc_simulator):
    machine = bmc_simulator.add("a", tls=True)
    machine.set_faults(silent=True)
    with pytest.raises(TimeoutError):
        ssl.get_server_certificate((machine.host, machine.port("redfish")), timeout=0.5)
    machine.clear_faults()
    served = ssl.get_server_certificate((machine.host, machine.port("redfish")), timeout=60)
    assert served == machine.secret("redfish")["ca.crt"]


def test_a_task_runs_until_the_machine_is_off(bmc, client):
    bmc.set_faults(tasks=True, stuck_powering_off=True)
    reply = client.send("off")
    monitor, task = reply.headers["Location"], reply.json()["@odata.id"]
    assert reply.status_code == client.call("GET", monitor).status_code == 202
    assert client.get(task)["TaskState"] == "Running"
    bmc.set_faults(stuck_powering_off=False)
    wait_for(lambda: client.call("GET", monitor).status_code == 204)
    assert (client.get(task)["TaskState"], bmc.on) == ("Completed", False)


def test_retry_after_turns_a_reset_away_until_its_time(bmc, client):
    bmc.set_faults(retry_after=0.2)
    reply = client.request("POST", RESET, json={"ResetType": "ForceOff"})
    assert (reply.status_code, reply.headers["Retry-After"], bmc.on) == (503, "1", True)
    wait_for(lambda: client.request("POST", RESET, json={"ResetType": "ForceOff"}).ok)
    offs = [command for command in bmc.commands if command.action == "off"]
    assert offs[-1].time - offs[0].time >= 0.1
    assert client.request("POST", RESET, json={"ResetType": "On"}).status_code == 503


def test_paged(bmc, client):
    bmc.set_faults(paged=True)
    first = client.get("/redfish/v1/Systems")
    assert (first["Members"], first["Members@odata.count"]) == ([], 1)
    assert client.get(first["Members@odata.nextLink"])["Members"] == [{"@odata.id": SYSTEM}]


def test_only_the_advertised_reset_target_works(bmc, client):
    bmc.set_faults(odd_reset_target=True)
    with pytest.raises(Failed, match="404"):
        client.send("off")
    client.call("POST", reset_action(client)["target"], json={"ResetType": "ForceOff"})
    wait_for(lambda: not bmc.on)


def test_only_the_allowed_reset_types_work(bmc, client):
    allowed = ["On", "GracefulShutdown"]
    bmc.set_faults(reset_types=allowed)
    assert reset_action(client)["ResetType@Redfish.AllowableValues"] == allowed
    bmc.set_faults(action_info=True)
    assert client.get(reset_action(client)["@Redfish.ActionInfo"])["Parameters"][0]["AllowableValues"] == allowed
    with pytest.raises(Failed, match="400"):
        client.send("off")
    client.send("shutdown")
    wait_for(lambda: not bmc.on)


def test_a_reset_of_the_manager_is_answered_and_then_ends_every_session(bmc, client):
    target = client.get("/redfish/v1/Managers/1")["Actions"]["#Manager.Reset"]["target"]
    assert (client.request("POST", target, json={"ResetType": "ForceOff"}).status_code, bmc.sessions) == (400, 1)
    assert client.request("POST", target, json={}).status_code == 204
    wait_for(lambda: bmc.sessions == 0)
    assert bmc.on


def test_a_large_or_deep_body_is_refused(client):
    assert client.request("POST", RESET, data=b'{"a":' + b"[" * 60_000).status_code == 400
    assert client.request("POST", RESET, data=b" " * 70_000).status_code == 413
