"""What is particular to Redfish: TLS, logins, and services that misbehave."""

import json
import logging
import time
from types import SimpleNamespace

import pytest

from fencing_drivers import ConfigError, Outcome, Power
from fencing_drivers._http import retry_after
from tests.support import peers
from tests.support.web import certificate, serve

SYSTEMS, SYSTEM, RESET, SESSIONS = "/redfish/v1/Systems", "/redfish/v1/Systems/1", "/reset", "/sessions"
LOGIN = {"username": "admin", "password": "redfish-s3cret"}
TOKEN = "session-token-1"


@pytest.fixture
def service(connect):
    """A service whose pages a test may replace, with an answer or with a function that gives one."""
    system = {"PowerState": "On", "Actions": {"#ComputerSystem.Reset": {"target": RESET}}}

    def reset(request):
        system["PowerState"] = "Off" if json.loads(request.body)["ResetType"] == "ForceOff" else "On"
        return 204, b""

    def answer(request):
        page = pages.get(request.path, (404, {}))
        return page(request) if callable(page) else page

    pages = {
        "/redfish/v1/": (200, {"Systems": {"@odata.id": SYSTEMS}, "Links": {"Sessions": {"@odata.id": SESSIONS}}}),
        SESSIONS: (201, {}, {"X-Auth-Token": TOKEN, "Location": f"{SESSIONS}/1"}),
        SYSTEMS: (200, {"Members": [{"@odata.id": SYSTEM}]}),
        SYSTEM: (200, system),
        RESET: reset,
    }
    with serve(answer) as server:
        switch = connect(f"redfish+{server.url}", secret=LOGIN)

        def resets():
            return [json.loads(one.body)["ResetType"] for one in server.requests if one.path == RESET]

        action = system["Actions"]["#ComputerSystem.Reset"]
        yield SimpleNamespace(pages=pages, system=system, action=action, switch=switch, resets=resets, **vars(server))
        switch.close()


@pytest.mark.filterwarnings("error")
def test_the_three_tls_modes(bmc_simulator, connect, tmp_path):
    machine = bmc_simulator.add("worker-1", tls=True)
    login = {"username": machine.username, "password": machine.password}

    def read(options=(), **secret):
        return connect(machine.address("redfish"), options, login | secret).read(60)

    for refused in (read(), read(**{"ca.crt": certificate(tmp_path).read_text()}), read({"fingerprint": "ab" * 32})):
        assert refused.cause == "BadConfig" and "TLS certificate" in refused.error
    assert machine.commands == []
    with_colons = bytes.fromhex(machine.fingerprint).hex(":").upper()
    for trusted in (read(**machine.secret("redfish")), read({"fingerprint": with_colons}), read({"insecure": "true"})):
        assert trusted.power is Power.ON
    assert read(**{"ca.crt": f"\ufeff# Autorité\n{machine.secret('redfish')['ca.crt']}"}).power is Power.ON
    for nonsense in ("words", "", "é"):
        with pytest.raises(ConfigError, match="PEM"):
            read(**{"ca.crt": nonsense})


def test_a_trusted_certificate_must_be_for_this_host(connect, tmp_path):
    cert = certificate(tmp_path)
    with serve(lambda request: (200, {}), cert) as server:
        outcome = connect(f"redfish://localhost:{server.port}", secret={"ca.crt": cert.read_text()}).read(60)
    assert (outcome.cause, server.requests) == ("BadConfig", [])


@pytest.mark.parametrize(("auth", "sessions"), [("session", 1), ("basic", 0)])
def test_the_kind_of_login_can_be_chosen(bmc, reach, auth, sessions):
    assert (reach(bmc, "redfish", {"auth": auth}).read(60).error, bmc.sessions) == ("", sessions)


def test_a_session_s_token_is_hidden_in_an_error(service, connect, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    service.pages[SYSTEM] = 500, {"error": {"message": f"bad {TOKEN}"}}
    assert "bad ***" in connect(f"redfish+{service.url}", {"auth": "session"}, LOGIN).read(60).error


def test_a_bmc_with_no_free_session_is_still_switched_off(bmc, reach):
    bmc.set_faults(session_limit=0)
    assert reach(bmc, "redfish").set(Power.OFF, 60).error == ""


@pytest.mark.parametrize("state", ["PoweringOff", "PoweringOn", "Paused", "off", "", None, False, ["Off"]])
def test_only_off_is_off(service, state):
    service.system["PowerState"] = state
    outcome = service.switch.read(60)
    assert (outcome.power, outcome.cause) == (Power.UNKNOWN, "NotConfirmed")
    assert str(state) in outcome.error


@pytest.mark.parametrize(
    ("page", "says"),
    [
        ((500, {"PowerState": "Off"}), "HTTP 500"),
        ((404, {"PowerState": "Off"}), "HTTP 404"),
        ((200, b"<html>Off</html>"), "not a JSON object"),
        ((200, b"[" * 200_000), "not a JSON object"),
        ((200, {}), "no PowerState"),
        ((200, {"PowerState": "Off", "Pad": "x" * (2 << 20)}), "larger than 1 MiB"),
        ((302, {}, {"Location": SYSTEM}), "more than 3 times"),
        ((500, {"error": {"message": f"bad {LOGIN['password']}"}}), "bad ***"),
        ((500, {"error": {"@Message.ExtendedInfo": [{"MessageId": "iLO.2.Busy"}], "message": "See"}}), "iLO.2.Busy"),
        ((500, {"error": {"@Message.ExtendedInfo": [{"MessageID": "Base.0.Busy"}]}}), "500: Base.0.Busy"),
        ((500, {"Messages": [{"MessageID": "Base.0.Old"}]}), "500: Base.0.Old"),
        ((500, {"error": {"code": "Base.1.0.InternalError"}}), "500: Base.1.0.InternalError"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_named_and_is_not_off(service, page, says, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    service.pages[SYSTEM] = page
    outcome = service.switch.read(60)
    assert outcome.power is Power.UNKNOWN and says in outcome.error, outcome


@pytest.mark.parametrize("way", ["redirect", "login redirect", "sessions", "member", "next page", "target"])
def test_the_login_never_goes_to_another_host(service, connect, way):
    with serve(lambda request: (200, {})) as other:
        link = {"@odata.id": f"{other.url}/x"}
        service.pages |= {
            "redirect": {SYSTEM: (302, {}, {"Location": other.url})},
            "login redirect": {SESSIONS: (307, {}, {"Location": other.url})},
            "sessions": {"/redfish/v1/": (200, {"Links": {"Sessions": link}})},
            "member": {SYSTEMS: (200, {"Members": [link]})},
            "next page": {SYSTEMS: (200, {"Members": [], "Members@odata.nextLink": other.url})},
            "target": {},
        }[way]
        service.action["target"] = other.url.removeprefix("http:")
        outcome = connect(f"redfish+{service.url}", {"auth": "session"}, LOGIN).set(Power.OFF, 60)
    assert (outcome.cause, other.requests) == ("BadConfig", [])


def test_links_and_redirects_on_the_same_host_are_followed(service):
    service.pages |= {"/moved": service.pages[SYSTEM], SYSTEM: (308, {}, {"Location": f"{service.url}/moved"})}
    service.action["target"] = service.url + RESET
    assert service.switch.set(Power.OFF, 60).error == ""


def test_a_proxy_in_the_environment_gets_nothing(service, monkeypatch):
    with serve(lambda request: (502, {})) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert (service.switch.read(60).error, proxy.requests) == ("", [])


def test_a_second_system_on_a_later_page_needs_a_path(service, connect):
    service.pages[SYSTEMS][1]["Members@odata.nextLink"] = "/page-2"
    service.pages["/page-2"] = 200, {"Members": [{"@odata.id": f"{SYSTEMS}/2"}]}
    assert "more than one system" in service.switch.set(Power.OFF, 60).error
    assert service.resets() == []
    assert connect(f"redfish+{service.url}{SYSTEM}/", secret=LOGIN).set(Power.OFF, 60).error == ""


@pytest.mark.parametrize("action_info", [False, True])
def test_without_force_off_nothing_softer_is_sent(bmc, reach, action_info):
    bmc.set_faults(reset_types=("On", "GracefulShutdown", "ForceRestart"), action_info=action_info)
    outcome = reach(bmc, "redfish").set(Power.OFF, 60)
    assert outcome.cause == "BadConfig" and "does not allow ForceOff" in outcome.error
    assert bmc.power_commands == []


def test_force_on_is_used_where_on_is_not_allowed(service):
    service.system["PowerState"] = "Off"
    service.action["ResetType@Redfish.AllowableValues"] = ["ForceOff", "ForceOn"]
    assert (service.switch.set(Power.ON, 60).error, service.resets()) == ("", ["ForceOn"])


def test_a_failed_task_is_sent_again(service):
    obey = service.pages[RESET]
    service.pages[RESET] = lambda request: obey(request) if service.resets()[1:] else (202, {}, {"Location": "/task"})
    service.pages["/task"] = 200, {"TaskState": "Exception"}
    assert (service.switch.set(Power.OFF, 60).error, service.resets()) == ("", ["ForceOff"] * 2)


def test_a_completed_task_is_no_proof(service):
    service.pages |= {RESET: (202, {}, {"Location": "/task"}), "/task": (200, {"TaskState": "Completed"})}
    assert service.switch.set(Power.OFF, 0.5).power is not Power.OFF


def test_retry_after_is_obeyed(service):
    obey, times = service.pages[RESET], []

    def busy_once(request):
        times.append(time.monotonic())
        return obey(request) if times[1:] else (503, {}, {"Retry-After": 1})

    service.pages[RESET] = busy_once
    assert service.switch.set(Power.OFF, 60).error == ""
    assert times[1] - times[0] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    assert retry_after("Fri, 31 Dec 2100 23:59:59 GMT") > 1e6
    assert [retry_after(text) for text in (None, "-1", "soon", "Thu, 01 Jan 1970 00:00:00 GMT")] == [0] * 4


def test_a_uuid_that_changes_while_we_wait_voids_the_reading(service):
    ours, obey = "4c4c4544-0042-3510-8052-b4c04f4d4e32", service.pages[RESET]
    service.system["UUID"] = ours
    service.pages[RESET] = lambda request: service.system.update(UUID=ours[:-1] + "0") or obey(request)
    assert service.switch.set(Power.OFF, 60, lambda uuid: None if uuid == ours else "another").cause == "Refused"


@pytest.mark.parametrize("text", ["N/A", "To be filled by O.E.M.", "", None, 0])
def test_a_word_in_the_place_of_the_uuid_is_no_uuid(service, text):
    service.system["UUID"] = text
    assert service.switch.read(60) == Outcome(Power.ON)


def test_a_reply_that_breaks_off_is_no_reading(service, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    service.pages[SYSTEM] = 200, {"PowerState": "Off"}, {"Content-Length": 100, "Connection": "close"}
    outcome = service.switch.read(60)
    assert outcome.power is Power.UNKNOWN and "broke off" in outcome.error


def test_a_bmc_that_closes_every_connection_is_switched_off(service):
    service.pages[SYSTEM] += ({"Connection": "close"},)
    assert (service.switch.set(Power.OFF, 60).error, service.resets()) == ("", ["ForceOff"])


def test_a_link_stays_one_path(service):
    service.pages[SYSTEMS][1]["Members"] = [{"@odata.id": f"{SYSTEMS}/blade é"}]
    service.pages[f"{SYSTEMS}/blade%20%C3%A9"] = service.pages[SYSTEM]
    assert service.switch.read(60).power is Power.ON


def test_an_off_from_a_cold_start_takes_four_requests(service):
    assert service.switch.set(Power.OFF, 60).error == ""
    assert [one.path for one in service.requests] == [SYSTEMS, SYSTEM, RESET, SYSTEM]


def test_debug_logs_hold_no_secret(service, connect, caplog):
    caplog.set_level(logging.DEBUG)
    assert connect(f"redfish+{service.url}", {"auth": "session"}, LOGIN).set(Power.OFF, 60).error == ""
    assert TOKEN not in caplog.text and LOGIN["password"] not in caplog.text


def test_systems_that_are_not_at_the_standard_place_are_found_through_the_root(service):
    service.pages["/hosts"] = service.pages.pop(SYSTEMS)
    service.pages["/redfish/v1/"][1]["Systems"] = {"@odata.id": "/hosts"}
    assert service.switch.read(60).power is Power.ON


def test_a_system_s_path_may_have_several_segments(service, connect):
    service.pages[f"{SYSTEMS}/pool/vm-a"] = service.pages.pop(SYSTEM)
    assert connect(f"redfish+{service.url}{SYSTEMS}/pool/vm-a", secret=LOGIN).set(Power.OFF, 60).error == ""


@pytest.fixture
def outlet(service, connect):
    path = "/redfish/v1/PowerEquipment/RackPDUs/1/Outlets/A1"
    page = {"PowerState": "On", "Actions": {"#Outlet.PowerControl": {"target": f"{path}/Outlet.PowerControl"}}}
    service.pages[path] = 200, page
    service.pages[f"{path}/Outlet.PowerControl"] = lambda request: page.update(json.loads(request.body)) or (204, b"")
    return SimpleNamespace(page=page, switch=connect(f"redfish+{service.url}{path}", secret=LOGIN))


def test_a_pdu_s_outlet_is_switched(outlet):
    assert outlet.switch.check(60) == Outcome(Power.ON)
    for want in (Power.OFF, Power.ON):
        assert (outlet.switch.set(want, 60), outlet.page["PowerState"]) == (Outcome(want, sent=True), want.value)


def test_an_outlet_that_is_in_transition_is_not_off(outlet):
    outlet.page.update(PowerState="Off", PowerInTransition=True)
    assert outlet.switch.read(60).power is Power.UNKNOWN


def test_an_outlet_that_is_only_metered_fails_its_check(outlet):
    del outlet.page["Actions"]
    assert "no Outlet.PowerControl action" in outlet.switch.check(60).error


def test_a_system_with_no_reset_action_reads_but_fails_its_check(service):
    del service.system["Actions"]
    outcome = service.switch.check(60)
    assert outcome.cause == "BadConfig" and "no ComputerSystem.Reset action" in outcome.error
    assert service.switch.read(60).power is Power.ON


@pytest.mark.parametrize("action_info", [False, True])
def test_a_check_finds_that_force_off_is_not_allowed(bmc, reach, action_info):
    switch = reach(bmc, "redfish")
    bmc.set_faults(action_info=action_info)
    assert switch.check(60).error == ""
    bmc.set_faults(reset_types=("On", "GracefulShutdown"))
    assert ("does not allow ForceOff" in switch.check(60).error, bmc.power_commands) == (True, [])
    assert switch.read(60).error == ""
    assert "does not allow ForceOff" in switch.set(Power.OFF, 60, after_read=True).error


def test_old_tls_is_named_and_is_allowed_for_one_device_only(bmc_simulator, reach, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    machine = bmc_simulator.add("worker-1", protocols=("redfish",), tls=True)
    machine.set_faults(old_tls=True)
    assert reach(machine, "redfish", {"legacyTLS": "true"}).set(Power.OFF, 60).error == ""
    outcome = reach(machine, "redfish").read(60)
    assert outcome.power is Power.UNKNOWN and "legacyTLS" in outcome.error


@pytest.mark.system
@pytest.mark.parametrize("old", ["-tls1", "-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA:@SECLEVEL=0"])
def test_openssl_s_own_old_tls_is_bad_configuration_until_it_is_allowed(connect, tmp_path, old):
    cert, port = certificate(tmp_path), peers.free_port()
    (tmp_path / "Systems").mkdir()
    (tmp_path / "Systems/1").write_text('{"PowerState": "On"}')
    command = (
        f"openssl s_server -WWW -accept 127.0.0.1:{port} -cert cert.pem -key key.pem -cipher ALL:@SECLEVEL=0 {old}"
    )
    with peers.running(
        command.split(), tmp_path, lambda: "ACCEPT" in (tmp_path / "server.log").read_text(), cwd=tmp_path
    ):
        address, trust = f"redfish://127.0.0.1:{port}/Systems/1", {"ca.crt": cert.read_text()}
        outcome = connect(address, secret=trust).read(60)
        assert outcome.cause == "BadConfig" and "legacyTLS" in outcome.error
        assert connect(address, {"legacyTLS": "true"}, trust).read(60).power is Power.ON


def test_legacy_tls_still_checks_the_certificate(bmc_simulator, reach, tmp_path):
    machine = bmc_simulator.add("worker-1", protocols=("redfish",), tls=True)
    machine.set_faults(old_tls=True)
    other = {"ca.crt": certificate(tmp_path).read_text()}
    assert "not trusted" in reach(machine, "redfish", {"legacyTLS": "true"}, **other).read(60).error


def test_a_command_that_a_gateway_gave_up_on_is_not_repeated_at_once(service):
    service.pages[RESET] = 504, {}
    assert (service.switch.set(Power.OFF, 1).sends, service.resets()) == (1, ["ForceOff"])


@pytest.mark.parametrize("status", [400, 403])
def test_a_page_that_is_always_refused_opens_one_session(service, monkeypatch, status):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0, 0.0))
    service.pages[SYSTEM] = status, {}
    assert f"HTTP {status}" in service.switch.read(60).error
    assert [one.path for one in service.requests].count(SESSIONS) == 1
