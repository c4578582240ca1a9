"""The soak's faults. Each is a context manager: it strikes on entry, and on exit mends what does not mend itself."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from benchmarks.rig.waiting import until
from fencing.errors import FencingError
from fencing_simulator.lab import Lab, Machine
from fencing_simulator.lab.controller import Controller
from fencing_simulator.lab.member import Member

Fault = AbstractContextManager[None]

# Left out is the lie that nothing survives: Off, with the right UUID, from a machine that runs and is cut off.
LIES: dict[str, object] = {
    "ignore_off": True,
    "stuck_powering_off": True,
    "late": 3.0,
    "slow": 1.0,
    "errors": True,
    "silent": True,
    "refuse_login": True,
    "wrong_identity": True,
    "packet_loss": 0.3,
}


@contextlib.contextmanager
def _fault(strike: Callable[[], object], mend: Callable[[], object] = lambda: None) -> Iterator[None]:
    strike()
    yield
    mend()


def lying(machine: Machine, lie: str, value: object) -> Fault:
    honest = getattr(machine.bmc.faults, lie)  # A preset may have set it.
    return _fault(lambda: machine.bmc.set_faults(**{lie: value}), lambda: machine.bmc.set_faults(**{lie: honest}))


def _hang_kubelet(machine: Machine) -> Fault:
    def wake() -> None:
        with contextlib.suppress(FencingError):  # The machine is off, and its next kubelet will not hang.
            machine.hang_kubelet(False)

    return _fault(machine.hang_kubelet, wake)


@contextlib.contextmanager
def _with_its_bmc(machine: Machine, fault: Fault) -> Iterator[None]:
    with lying(machine, "silent", True), fault:
        yield


OUTLASTING_THE_WATCHDOG: dict[str, Callable[[Machine], Fault]] = {
    "loses power with its BMC": lambda machine: _with_its_bmc(machine, _fault(machine.lose_power)),
    "is cut off with its BMC": lambda machine: _with_its_bmc(machine, _fault(machine.partition, machine.heal)),
}
OF_A_NODE: dict[str, Callable[[Machine], Fault]] = {
    "panics": lambda machine: _fault(machine.panic),
    "loses power": lambda machine: _fault(machine.lose_power),
    "is cut off": lambda machine: _fault(machine.partition, machine.heal),
    "has its kubelet hang": _hang_kubelet,
    **OUTLASTING_THE_WATCHDOG,
}


class Controllers:
    """Two of them. The `veteran` is paused and cut off but never killed, so that a leak in it has time to show."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.veteran = lab.start_controller()
        self.other = lab.start_controller()

    def leader(self) -> Controller:
        return until(lambda: next(filter(_leads, (self.veteran, self.other)), None), "a leader")

    def let_the_other_lead(self) -> None:
        if self.leader() is self.veteran:
            with _fault(self.veteran.pause, self.veteran.resume):
                until(lambda: _leads(self.other), "the standby to take over", pause=0.5)

    def replace_the_other(self) -> None:
        self.other.proxy.close()
        self.other = self._lab.start_controller()


def _leads(controller: Controller) -> bool:
    return "\nfencing_leader 1" in controller.metrics()


def _kill_leader(lab: Lab, controllers: Controllers) -> Fault:
    controllers.let_the_other_lead()
    return _fault(controllers.other.kill, controllers.replace_the_other)


def _pause_leader(lab: Lab, controllers: Controllers) -> Fault:
    leader = controllers.leader()
    return _fault(leader.pause, leader.resume)


def _cut_leader(lab: Lab, controllers: Controllers) -> Fault:
    link = controllers.leader().proxy
    return _fault(link.cut, link.heal)


def _lose_datagrams(lab: Lab, controllers: Controllers) -> Fault:
    return _fault(lambda: setattr(lab.network, "loss", 0.1), lambda: setattr(lab.network, "loss", 0.0))


def _member_in_use(lab: Lab, controllers: Controllers) -> Member:
    return lab.plane.members[until(lambda: controllers.leader().api_server, "the leader to choose an API server")]


def _restart_one_server(lab: Lab, controllers: Controllers) -> Fault:
    member = _member_in_use(lab, controllers)
    return _fault(member.stop_api, member.start_api)


def _hang_one_server(lab: Lab, controllers: Controllers) -> Fault:
    member = _member_in_use(lab, controllers)
    return _fault(member.pause_api, member.resume_api)


OF_THE_CLUSTER: dict[str, Callable[[Lab, Controllers], Fault]] = {
    "the leader is killed": _kill_leader,
    "the leader is paused": _pause_leader,
    "the leader's link is cut": _cut_leader,
    "the leader's API server restarts": _restart_one_server,
    "the leader's API server hangs": _hang_one_server,
    "every API server restarts": lambda lab, _: _fault(lab.plane.stop_api, lab.plane.start_api),
    "every API server hangs": lambda lab, _: _fault(lab.plane.pause_api, lab.plane.resume_api),
    "a tenth of the agents' datagrams are lost": _lose_datagrams,
}
