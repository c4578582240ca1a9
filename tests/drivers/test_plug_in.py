"""The manual's driver, installed as a plug-in and held to the conformance suite as the manual shows."""

import importlib
import socketserver
import threading
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fencing_drivers import Power, _registry
from tests.support.cli import run
from tests.support.manual import blocks

PAGE = "docs/writing-a-driver.md"
DRIVER, SUITE = (block.text for block in blocks(PAGE, "python"))
exec(SUITE, suite := {"__name__": __name__})
TestAcmePdu = suite["TestAcmePdu"]


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """The files that pip would install, on the path."""
    project = tomllib.loads(blocks(PAGE, "toml")[0].text)["project"]
    ((group, points),) = project["entry-points"].items()
    (tmp_path / "acme_pdu.py").write_text(DRIVER)
    (info := tmp_path / "fencing_acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nacme = {points['acme']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    _registry._plug_ins.cache_clear()
    yield importlib.import_module("acme_pdu").AcmePdu
    _registry._plug_ins.cache_clear()


@pytest.fixture
def pdu(driver):
    pdu = SimpleNamespace(password="pdu-s3cret", on=True)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            password, verb, _ = self.rfile.readline().decode().split()
            if password == pdu.password and verb != "status":
                pdu.on = verb == "on"
            self.wfile.write(b"denied\n" if password != pdu.password else b"on\n" if pdu.on else b"off\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        pdu.port = server.server_address[1]
        yield pdu
        server.shutdown()


def test_the_driver_fits_on_one_screen():
    assert len(DRIVER.splitlines()) <= 40


def test_fencing_power_finds_the_plug_in(pdu, monkeypatch):
    monkeypatch.setenv("FENCING_PASSWORD", pdu.password)
    assert run("power", "off", f"acme://127.0.0.1:{pdu.port}", "-O", "outlet=4") == (0, "off\n", "")
    assert not pdu.on


class TestTheSuiteFailsADriverThat:
    device = TestAcmePdu.device

    def test_answers_from_memory(self, device, driver, monkeypatch):
        monkeypatch.setattr(driver, "cut", lambda self, attempt: setattr(self, "power", lambda _: Power.OFF))
        with pytest.raises(AssertionError):
            TestAcmePdu().test_off_and_on_are_true_when_they_are_reported(device)

    def test_takes_an_error_for_off(self, device, driver, monkeypatch):
        monkeypatch.setattr(driver, "power", lambda self, attempt: Power.OFF)
        with pytest.raises(AssertionError):
            TestAcmePdu().test_a_wrong_login_is_no_reading(device)

    def test_reads_no_uuid_where_there_is_one(self, device):
        device = replace(device, uuid="4c4c4544-0042-3510-8052-b4c04f4d4e32")
        with pytest.raises(AssertionError):
            TestAcmePdu().test_a_read_gives_power_and_identity_and_changes_nothing(device)
