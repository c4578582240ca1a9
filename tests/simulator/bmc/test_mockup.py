"""A captured Redfish tree is served with the simulator's power, logins and faults behind it."""

import json
import os

import pytest

from fencing_simulator import SimulatorError
from tests.support.bmc_clients import Refused
from tests.support.wait import wait_for

ROOT = "/redfish/v1"
BOARD, HOST, NEIGHBOUR = (f"{ROOT}/Systems/{name}" for name in ("Board", "Host.1", "Host.2"))


def link(path):
    return {"@odata.id": path}


def system(path, **reset):
    actions = {"#ComputerSystem.Reset": {"target": f"{path}/Do/", **reset}}
    boot = {"BootSourceOverrideTarget": "None", "BootSourceOverrideEnabled": "Disabled"}
    return {**link(path), "Model": "Captured", "PowerState": "Off", "UUID": "0", "Boot": boot, "Actions": actions}


TREE = {
    ROOT: {"Systems": link(f"{ROOT}/Systems/")},
    f"{ROOT}/Systems": {"Members": [link(BOARD), link(f"{HOST}/"), link(NEIGHBOUR)]},
    BOARD: {"PowerState": "On"},
    HOST: system(HOST, **{"@Redfish.ActionInfo": f"{HOST}/Info"}),
    f"{HOST}/Info": {"Parameters": [{"Name": "ResetType", "AllowableValues": ["On", "ForceOff", "PushPowerButton"]}]},
    f"{HOST}/Slots?$skip=50": {"Name": "The second page"},
    NEIGHBOUR: system(NEIGHBOUR),
    f"{ROOT}/AccountService/Accounts": {"Name": "Captured accounts"},
}


def write(directory, tree, prefix=ROOT, encoding="utf-8"):
    for path, document in tree.items():
        folder = directory / path.removeprefix(prefix).lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "index.json").write_text(json.dumps(document), encoding)
    return directory


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path / "tree", TREE)


@pytest.fixture
def serve(bmc_simulator, connect):
    def start(directory):
        machine = bmc_simulator.add("captured", mockup=directory)
        return machine, connect(machine, "redfish").login()

    return start


def reset(client, path, kind):
    target = client.get(path)["Actions"]["#ComputerSystem.Reset"]["target"]
    return client.request("POST", target, json={"ResetType": kind}).status_code


@pytest.mark.parametrize(("prefix", "encoding"), [(ROOT, "utf-8"), ("", "utf-8-sig"), ("/redfish", "utf-16")])
def test_the_first_system_with_a_reset_is_the_machine(serve, connect, tmp_path, prefix, encoding):
    machine, client = serve(write(tmp_path, TREE, prefix, encoding))
    host = client.get(HOST)
    assert (host["Model"], host["PowerState"], host["UUID"]) == ("Captured", "On", machine.uuid)
    assert [reset(client, HOST, kind) for kind in ("ForceRestart", "ForceOff")] == [400, 204]
    wait_for(lambda: connect(machine, "ipmi").login().read() == "off")
    assert (client.get(HOST)["PowerState"], client.get(BOARD)["PowerState"]) == ("Off", "On")
    reset(client, HOST, "PushPowerButton")
    wait_for(lambda: machine.on)


def test_another_system_has_a_power_of_its_own(serve, tree):
    machine, client = serve(tree)
    for kind, state in (("On", "On"), ("ForceOff", "Off")):
        reset(client, NEIGHBOUR, kind)
        assert client.get(NEIGHBOUR)["PowerState"] == state
    assert (machine.on, machine.power_commands) == (True, [])


def test_a_pdus_first_outlet_is_the_machine(serve, tmp_path):
    outlets = [f"{ROOT}/PowerEquipment/RackPDUs/1/Outlets/{name}" for name in ("A1", "A2")]
    tree = {
        path: {"PowerState": "On", "Actions": {"#Outlet.PowerControl": {"target": f"{path}/Do"}}} for path in outlets
    }
    machine, client = serve(write(tmp_path, {ROOT: {}} | tree))
    client.call("POST", f"{outlets[0]}/Do", json={"PowerState": "Off"})
    wait_for(lambda: not machine.on)
    assert [client.get(path)["PowerState"] for path in outlets] == ["Off", "On"]


def test_logins_and_faults_are_the_simulators(serve, tree, connect):
    machine, client = serve(tree)
    with pytest.raises(Refused):
        connect(machine, "redfish").get(BOARD)
    assert client.get(client.get(ROOT)["Links"]["Sessions"]["@odata.id"])["Members"] == [link(client.session)]
    assert client.get(f"{ROOT}/AccountService/Accounts/2")["UserName"] == "admin"
    machine.set_faults(ignore_off=True, tasks=True, odd_reset_target=True, wrong_identity=True, reset_types="ForceOff")
    assert [reset(client, HOST, kind) for kind in ("On", "ForceOff")] == [400, 202]
    assert client.request("POST", f"{HOST}/Do", json={"ResetType": "ForceOff"}).status_code == 404
    assert (machine.on, client.get(HOST)["UUID"] == machine.uuid) == (True, False)
    machine.set_faults(errors=True)
    assert client.request("GET", HOST).status_code == 500


def test_the_boot_override_is_the_machines(serve, tree):
    machine, client = serve(tree)
    boot = {"BootSourceOverrideTarget": "Pxe", "BootSourceOverrideEnabled": "Once"}
    client.call("PATCH", HOST, json={"Boot": boot}, headers={"If-Match": client.call("GET", HOST).headers["ETag"]})
    assert (machine.next_boot.device, client.get(HOST)["Boot"]) == ("pxe", boot)
    assert client.request("PATCH", NEIGHBOUR, json={"Boot": boot}).status_code == 405


def test_a_path_is_found_in_any_case_and_with_its_query(serve, tree):
    _, client = serve(tree)
    assert client.get(f"{HOST.lower()}/slots?$skip=50") == {"Name": "The second page"}


def test_nothing_outside_the_directory_is_served(serve, tree, tmp_path):
    outside = write(tmp_path / "outside", {ROOT: {"Name": "private"}})
    (tree / "Folder").symlink_to(outside)
    for name in ("File", "Pipe"):
        (tree / name).mkdir()
    (tree / "File/index.json").symlink_to(outside / "index.json")
    os.mkfifo(tree / "Pipe/index.json")
    _, client = serve(tree)
    for path in ("Folder", "File", "Pipe", "..%2Foutside", "%2e%2e%2foutside", str(outside), "%00"):
        assert client.request("GET", f"{ROOT}/{path}").status_code == 404


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b"\xff\xfe\x00", b"[" * 100_000], ids=lambda raw: raw[:3].hex())
def test_a_damaged_file_spoils_only_its_own_resource(serve, tree, damage):
    (tree / "Systems/Board/index.json").write_bytes(damage)
    _, client = serve(tree)
    reply = client.request("GET", BOARD)
    assert (reply.status_code, BOARD.lower() in reply.text) == (500, True)
    assert reset(client, HOST, "ForceOff") == 204


def test_what_is_no_mockup_is_refused(bmc_simulator, tree, tmp_path, monkeypatch):
    def refused(cause, directory, **more):
        with pytest.raises(SimulatorError, match=cause):
            bmc_simulator.add("captured", mockup=directory, **more)

    refused("missing: found neither index.json nor", tmp_path / "missing")
    refused("must include redfish", tree, protocols=["ipmi"])
    refused("is not a JSON object", write(tmp_path / "list", {ROOT: []}))
    monkeypatch.setattr("fencing_simulator.bmc.mockup.MAX_MEGABYTES", 0)
    refused("larger than 0 MB", tree)
