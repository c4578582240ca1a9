"""No driver test leaves this machine, or meets the credentials of whoever runs it."""

import os
import socket
from contextlib import ExitStack, closing

import pytest

from fencing_drivers.switch import Switch


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    resolve, strangers = socket.getaddrinfo, []

    def resolve_loopback(host, *args, **kwargs):
        if host not in ("127.0.0.1", "::1", "localhost"):
            strangers.append(host)
            raise socket.gaierror(socket.EAI_NONAME, "not a loopback address")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert not strangers


@pytest.fixture
def connect():
    """Makes Switches, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda address, options=(), secret=(), **more: stack.enter_context(
            closing(Switch(address, dict(options), dict(secret), **more))
        )


@pytest.fixture
def reach(bmc_simulator, connect):
    """Makes a Switch for a simulated machine. Keywords change its secret."""
    return lambda machine, protocol, options=(), **secret: connect(
        machine.address(protocol), machine.options(protocol) | dict(options), machine.secret(protocol) | secret
    )
