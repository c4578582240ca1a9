"""The quick start: its lab, typed into two terminals, and its steps on a cluster of your own."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from fencing.api.fence import NodeFence
from fencing.api.policy import PolicySpec
from simulation.model import rolls
from simulation.story import Story
from tests.support.manual import blocks
from tests.support.terminal import typed
from tests.support.wait import wait_for

START, LOOK, BREAK, READ = (block.text for block in blocks("docs/quick-start.md", "sh") if block.mark)


def test_the_database_moves_as_the_page_says():
    program, *words = START.split()
    first = subprocess.Popen([Path(sys.executable).with_name(program), *words], stdout=subprocess.PIPE, text=True)
    try:
        kubeconfig = re.match(r"export KUBECONFIG=(.+)", first.stdout.readline())[1]
        assert re.search(r"db-0 .* worker-1", typed(LOOK, kubeconfig))
        typed(BREAK, kubeconfig)
        wait_for(lambda: re.search(r"(?s)Recovered.*\ndb-0 .*Running.* worker-[23]", typed(READ, kubeconfig)))
    finally:
        first.send_signal(signal.SIGTERM)
        first.communicate(timeout=120)
    assert first.returncode == 0


def test_the_inventory_gives_a_device_for_each_row(tmp_path):
    (tmp_path / "inventory.csv").write_text(blocks("docs/quick-start.md", "csv")[0].text)
    objects = yaml.safe_load_all(typed(f"fencing import {tmp_path}/inventory.csv", os.devnull))
    assert [each["spec"]["nodeName"] for each in objects if each["kind"] == "FenceDevice"] == ["worker-1", "worker-2"]


def test_a_drill_fences_for_real_under_a_dry_run_such_as_the_shipped_policy():
    story = Story(policy=PolicySpec(dry_run=True))
    rolls.begin(story, "Drill", "n2")
    story.run(120)
    (fence,) = story.api.all(NodeFence).values()
    assert (fence.status.phase, fence.status.proof.kind) == ("Recovered", "PowerOff")
    assert not rolls.under_way(story) and not story.node("n2").spec.unschedulable
