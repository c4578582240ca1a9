"""What an armed agent costs as it ships, with its metrics scraped. The cluster's size does not change the cost."""

import http.client
import time
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.fleet import HEARTBEAT
from benchmarks.rig.usage import usage
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import free_port

SCRAPE_EVERY = 30


def run(quick: bool) -> Iterable[Row]:
    seconds, size = (10, deaths.GROUP) if quick else (60, 2 * deaths.GROUP)
    with Lab() as lab:
        ports = {}
        for number in range(size):
            port = free_port()
            flags = [f"--metrics-address=127.0.0.1:{port}"]
            machine = lab.add_machine(f"node-{number}", device=None, heartbeat=HEARTBEAT, agent=True, agent_flags=flags)
            assert machine.agent
            ports[machine.agent.pid] = port
        lab.start_controller(direct=True)
        for label, triggers in (("by default", {}), ("at `machineSilent: 3s`", deaths.FAST)):
            lab.add_policy(triggers=triggers)
            until(lambda: deaths.at_rest(lab), "every agent to arm", pause=1)
            time.sleep(6)  # until each has read the new policy
            before = {pid: usage(pid).cpu for pid in ports}
            for start in range(0, seconds, SCRAPE_EVERY):
                for port in ports.values():
                    _scrape(port)
                time.sleep(min(SCRAPE_EVERY, seconds - start))
            shares = [100 * (usage(pid).cpu - used) / seconds for pid, used in before.items()]
            yield at_most(f"An agent's CPU {label}", shares, 0.5, "% of a core")
        yield at_most("An agent's peak resident memory", [usage(pid).peak for pid in ports], 45, "MiB")


def _scrape(port: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", "/metrics")
    connection.getresponse().read()
    connection.close()
