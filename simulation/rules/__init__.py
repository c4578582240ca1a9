"""The safety rules of docs/how-it-works.md, checked after every step against the model's truth.

Nothing here asks the decision code what it thinks. A check is made when the engine hands out a step, or when a write
or a command lands.
"""

from simulation.model.cluster import Cluster
from simulation.rules.crash import CrashDumps
from simulation.rules.detach import DetachFirst
from simulation.rules.leadership import OneLeader
from simulation.rules.ledger import Ledger
from simulation.rules.marks import OwnMarks
from simulation.rules.one_writer import OneWriter
from simulation.rules.pause import Pauses
from simulation.rules.planned import PlannedWork
from simulation.rules.planned_power import PlannedPower
from simulation.rules.power import PowerOrder
from simulation.rules.proof import ReleaseOnProof
from simulation.rules.restraint import Restraint
from simulation.rules.rolls import Drills, Rolls
from simulation.rules.watchdog import WatchdogDeadlines


def enforce(cluster: Cluster) -> Ledger:
    ledger = Ledger(cluster)
    for rule in (
        OneLeader,
        ReleaseOnProof,
        WatchdogDeadlines,
        PowerOrder,
        Restraint,
        OwnMarks,
        PlannedWork,
        PlannedPower,
        Rolls,
        Drills,
        Pauses,
        DetachFirst,
        OneWriter,
        CrashDumps,
    ):
        rule(cluster, ledger)
    return ledger
