"""`fencing agent` as a process, with a real API server and no controller."""

import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fencing.api.agent_lease import AgentLease
from fencing.api.objects import Lease
from fencing_simulator.lab.install import NAMESPACE
from fencing_simulator.lab.processes import FENCING, Process, free_port
from tests.support.wait import wait_for

KUBECONFIG = """\
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:%d"}}]
users: [{name: u, user: %s}]
"""


class Agent(Process):
    def __init__(self, directory, kubeconfig):
        self.udp, self.http = free_port(), free_port()
        flags = [f"--listen=127.0.0.1:{self.udp}", f"--metrics-address=127.0.0.1:{self.http}"]
        super().__init__(command(directory, f"--kubeconfig={kubeconfig}", *flags), directory / "agent.log")

    def get(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.http}{path}", timeout=30
            ) as reply:
                return reply.read().decode()
        except OSError:
            return ""

    def rejected(self):
        samples = [each for family in text_string_to_metric_families(self.get("/metrics")) for each in family.samples]
        return {each.labels["reason"]: each.value for each in samples if "reason" in each.labels and each.value}

    def kibibytes(self, field):
        return int(Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2].split()[0])


def command(directory, *flags):
    harmless = ["--node-name=a", f"--watchdog={directory / 'none'}", f"--state-dir={directory / 'state'}"]
    return [*FENCING, "agent", *harmless, *flags]


@pytest.fixture
def agent(cluster, tmp_path):
    started = Agent(tmp_path, cluster.kubeconfig)
    started.wait_until(lambda: started.get("/readyz"))
    yield started
    started.kill()


def test_it_reports_why_it_is_not_armed_counts_junk_stays_small_and_stops_cleanly(cluster, agent):
    def report():
        lease = cluster.client.get(Lease, f"{NAMESPACE}/agent-a")
        return lease and AgentLease.parse(lease).report

    assert "Load a watchdog driver" in wait_for(report, "its Lease").refusal
    junk = {
        "oversized": bytes(9000),
        "malformed": b"",
        "version": b"NF\x09" + bytes(60),
        "stranger": b"NF\x01" + bytes(60),
    }
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for datagram in junk.values():
            sender.sendto(datagram, ("127.0.0.1", agent.udp))
    wait_for(lambda: agent.rejected() == dict.fromkeys(junk, 1), "each to be counted")
    assert agent.get("/healthz") and "fencing_agent_armed 0" in agent.get("/metrics")
    assert agent.kibibytes("VmHWM") < 45 * 1024
    assert agent.stop() == 0 and report().stopped


@pytest.mark.system
def test_as_root_it_locks_its_memory(agent):
    assert agent.kibibytes("VmLck") >= agent.kibibytes("VmRSS")


def test_with_no_api_server_it_is_healthy_but_not_ready_and_still_stops(tmp_path):
    (tmp_path / "config").write_text(KUBECONFIG % (free_port(), "{token: t}"))
    agent = Agent(tmp_path, tmp_path / "config")
    agent.wait_until(lambda: agent.get("/healthz") and "cannot read the agent's Lease" in agent.log())
    assert not agent.get("/readyz") and agent.stop() == 0


@pytest.mark.parametrize(
    ("flag", "user", "status", "cause"),
    [
        ("--node-name=../a", "{token: t}", 2, "is not a Node's name"),
        (f"--node-name=agent-{'a' * 242}", "{token: t}", 2, "at most 247 characters"),
        ("--boot-id=", "{token: t}", 2, "--boot-id must be"),
        ("--advertise=a-name.example:1", "{token: t}", 2, "Give an IP address"),
        ("--state-dir=/dev/null/state", "{token: t}", 1, "--state-dir /dev/null/state cannot be used"),
        ("--context=other", "{token: t}", 1, "no context named 'other'"),
        ("--context=c", "{exec: {command: helper}}", 1, "runs no login plug-in"),
        ("--context=c", "{client-certificate-data: AAAA}", 1, "a certificate or key in it cannot be used"),
        ("--context=c", "[1]", 1, "not laid out as a kubeconfig"),
    ],
)
def test_bad_settings_get_one_line_that_names_the_cause(tmp_path, flag, user, status, cause):
    (tmp_path / "config").write_text(KUBECONFIG % (free_port(), user))
    argv = command(tmp_path, f"--kubeconfig={tmp_path / 'config'}", f"--listen=127.0.0.1:{free_port()}", flag)
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1) and cause in done.stderr, done.stderr
