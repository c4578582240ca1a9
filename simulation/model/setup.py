"""What a simulated cluster consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fencing.api.policy import ConditionTrigger, PolicySpec, SelfFence, Triggers
from fencing.controller.core.methods.method import Method
from fencing.controller.core.reconcilers import METHODS
from simulation.model.machine import CHASSIS
from simulation.model.network import OUTSIDE

Wiring = Literal["bmc", "anonymous bmc", "pdus", "bmc, then pdus", "none"]
Speed = Literal["instant", "ordinary", "slow", "uneven"]
"""The seconds that a reply takes, and the power to go. With `uneven`, only the second PDU is slow, but very."""
SPEEDS: dict[Speed, tuple[float, float]] = {"instant": (0, 0), "ordinary": (1, 3), "slow": (3, 5), "uneven": (11, 0)}


class Plug(NamedTuple):
    suffix: str
    switch: str
    level: int
    tells_uuid: bool = False


_BMC = Plug("bmc", CHASSIS, 1, tells_uuid=True)
PLUGS: dict[Wiring, tuple[Plug, ...]] = {
    "bmc": (_BMC,),
    "anonymous bmc": (Plug("bmc", CHASSIS, 1),),
    "pdus": (Plug("pdu-a", "a", 1), Plug("pdu-b", "b", 1)),
    "bmc, then pdus": (_BMC, Plug("pdu-a", "a", 2), Plug("pdu-b", "b", 2)),
    "none": (),
}
BRISK = Triggers(
    machine_silent="5s",
    conditions=(ConditionTrigger("Ready", "Unknown", "10s"), ConditionTrigger("Ready", "False", "10s")),
    planned_grace="40s",
)
SELF_FENCE = SelfFence(isolation_timeout="8s", watchdog_timeout="4s")


@dataclass(frozen=True)
class Setup:
    """The nodes are n1, n2 and so on. The first `control_plane` of them are control-plane nodes."""

    nodes: int = 3
    control_plane: int = 0
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # labels that replace that of such a node
    zones: int = 1
    wiring: Wiring = "bmc"
    wiring_of: Mapping[str, Wiring] = field(default_factory=dict)
    device_timeout: int = 5
    speed: Speed = "instant"
    unwired: tuple[str, ...] = ()  # devices that name an outlet which does not exist
    policy: PolicySpec | None = field(default_factory=lambda: PolicySpec(triggers=BRISK, self_fence=SELF_FENCE))
    controllers: tuple[str, ...] = (OUTSIDE,)  # where each runs; the first one leads first
    pods: tuple[str, ...] = ("db",)  # on each node; see `kubernetes.pod_of`
    agents: bool = False
    old_agents: tuple[str, ...] = ()  # the nodes whose agents are of release 1, which knows no suspension
    methods: Sequence[Method] = METHODS
    latency: float = 0.02
    monitor_grace: float = 20.0  # how long Kubernetes waits before it turns a silent node Unknown
