"""The agent's connection to the API server, when that hangs, trickles or changes its certificate."""

import contextlib
import ssl

import pytest

from fencing.agent import login
from fencing.agent.api_server import ApiServer
from fencing.agent.effects import Read, Trouble
from tests.support import web
from tests.support.balancer import Balancer, kubeconfig_with

ANSWERED = Trouble.GONE
"""A real API server's answer for a Lease that does not exist."""


def connect(kubeconfig=None):
    return ApiServer(login.find(kubeconfig and str(kubeconfig), None), "node-fencing", "a")


@pytest.mark.parametrize("fault", ["cut", "refuse"])
def test_one_read_outlives_the_death_of_its_server_and_a_second_dead_endpoint(cluster, fault):
    with contextlib.closing(Balancer(cluster)) as balancer:
        api = connect(kubeconfig_with(cluster, server=balancer.url))
        assert api.perform(Read(30))[0] is ANSWERED
        for number in (0, 1):
            getattr(balancer.server(number), fault)()
        assert api.perform(Read(10))[0] is ANSWERED


@pytest.mark.parametrize("start", web.TRICKLES.values(), ids=web.TRICKLES)
def test_a_reply_that_trickles_in_ends_at_the_deadline(cluster, start):
    with web.trickle(start) as url:
        outcome, said = connect(kubeconfig_with(cluster, server=url)).perform(Read(0.3))
    assert outcome is Trouble.UNREACHABLE and "timed out" in said


@pytest.fixture
def pod(tmp_path, monkeypatch):
    """Puts the agent in a pod whose API server is at a port of loopback. Gives the path of the pod's ca.crt."""

    def enter(port, token="token"):
        monkeypatch.delenv("KUBECONFIG", raising=False)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        monkeypatch.setattr(login, "SERVICE_ACCOUNT", tmp_path)
        (tmp_path / "token").write_text(token)
        return tmp_path / "ca.crt"

    return enter


@pytest.mark.parametrize("source", ["pod", "kubeconfig"])
def test_a_ca_that_has_been_rotated_is_trusted_without_a_restart(cluster, tmp_path, pod, source):
    link = cluster.proxy()
    authority = pod(link.port, cluster.admin_token)
    authority.write_bytes(web.certificate(tmp_path).read_bytes())
    fields = {"server": link.url, "certificate_authority": str(authority), "certificate_authority_data": None}
    api = connect(kubeconfig_with(cluster, **fields) if source == "kubeconfig" else None)
    assert "certificate verify failed" in api.perform(Read(30))[1]

    authority.write_bytes(cluster.ca_file.read_bytes())
    assert api.perform(Read(30))[0] is ANSWERED

    authority.write_text("half written")
    link.drop_connections()
    assert api.perform(Read(30))[0] is ANSWERED


def test_a_pods_ca_needs_no_key_usage(tmp_path, pod, monkeypatch):
    """The default context is made as strict as it is from Python 3.13 on."""
    make = ssl.create_default_context

    def strict(**options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    authority, certificate = web.lax_authority(tmp_path)
    with web.serve(lambda _: (403, {}), certificate) as server:
        pod(server.port).write_bytes(authority.read_bytes())
        assert connect().perform(Read(30))[0] is Trouble.REFUSED
