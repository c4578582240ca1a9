"""Programs are found, and children never outlive the lab."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fencing.api.objects import Node
from fencing.errors import FencingError
from fencing.kube.client import Client
from fencing_simulator.lab import program, programs
from fencing_simulator.lab.processes import FENCING, Process
from tests.support.wait import wait_for


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children_of(parent):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if int((process / "stat").read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_a_program_on_path_wins(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert program("etcd") == tmp_path / "etcd"


def test_a_failed_fetch_is_one_line_and_is_tried_again(tmp_path, monkeypatch):
    async def install(spec, prefix):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "helm").touch()
        attempts.append(spec)
        if len(attempts) == 1:
            raise OSError("the disk\nis full")

    attempts = []
    monkeypatch.setattr(programs, "_install", install)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(FencingError, match=r"could not fetch helm .*the disk is full\. Put helm on PATH"):
        program("helm")
    assert program("helm") == program("helm") == tmp_path / "node-fencing/kubernetes-helm/bin/helm"
    assert len(attempts) == 2


def test_a_program_that_stops_as_it_starts_is_quoted(tmp_path):
    process = Process(["/bin/sh", "-c", "echo no such flag; exit 1"], tmp_path / "etcd.log")
    with pytest.raises(FencingError, match="the lab's etcd stopped as it started: no such flag"):
        process.wait_until(lambda: False)


def test_children_die_with_a_parent_that_is_killed_even_when_paused(tmp_path):
    script = """
import pathlib, sys
from fencing_simulator.lab.processes import Process
children = [Process(["sleep", "300"], pathlib.Path(sys.argv[1])) for _ in range(2)]
children[0].pause()
print(*(child.pid for child in children), flush=True)
sys.stdin.read()
"""
    argv = [sys.executable, "-c", script, tmp_path / "log"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pids = [int(word) for word in parent.stdout.readline().split()]
        assert len(pids) == 2 and all(map(alive, pids))
        parent.kill()
    wait_for(lambda: not any(map(alive, pids)), "the children to die")


def test_simulate_cluster_serves_a_cluster_until_ctrl_c_and_leaves_nothing(tmp_path):
    command = Process([*FENCING, "simulate", "cluster", "--bare", "--nodes=2", "-o", "json"], tmp_path / "lab.log")
    try:
        command.wait_until(lambda: "}\n" in command.log())
        kubeconfig = json.loads(next(line for line in command.log().splitlines() if line.startswith("{")))["kubeconfig"]
        client = Client(kubeconfig)
        first, second = client.list(Node)
        for node, fault in ((second, "melt"), (first, "reboot")):
            client.patch(Node, node.name, {"metadata": {"annotations": {"lab.example.com/fault": fault}}})
        wait_for(lambda: client.get(Node, first.name).boot_id != first.boot_id, "a new boot")
        wait_for(lambda: "worker-2: melt: there is no such fault" in command.log(), command.log)

        children = children_of(command.pid)
        assert len(children) >= 4
        os.kill(command.pid, signal.SIGINT)
        wait_for(lambda: command.returncode is not None, "the lab to stop")
    finally:
        command.kill()
    assert command.returncode == 0 and "Traceback" not in command.log()
    wait_for(lambda: not any(map(alive, children)), "its children to be gone")
    assert not Path(kubeconfig).parent.exists()
