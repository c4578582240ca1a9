"""The quick start's lab, typed into two terminals."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import yaml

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
