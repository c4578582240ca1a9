"""What planned work stores about a machine's power: the change that is under way, and what drills have shown."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import field

from fencing.api.objects import Model
from fencing.api.schema import doc

Then = Literal["None", "Reboot", "PowerOff", "Drill"]
State = Literal[
    "Asking", "ShuttingDown", "AwaitingAdmin", "Cutting", "Off", "SwitchingOn", "Booting", "Drilling", "Done", "Failed"
]
WATCHDOG = "watchdog"
REVOKED = "AwaitingReset"  # the step of a drill's fence after which a new boot is the watchdog's doing
THROUGH = r"^(watchdog|[1-9][0-9]?|100)?$"
DRILLS_KEPT = 32


class PowerChange(Model, frozen=True):
    maintenance: Annotated[str, doc("The NodeMaintenance that asked for it.")]
    maintenance_uid: Annotated[str, doc("Its UID.")] = field(name="maintenanceUID")
    then: Annotated[Then, doc("What it asked for.")]
    boot_id: Annotated[str, doc("The boot that is to end. No other is shut down.")] = field(name="bootID")
    state: Annotated[State, doc("The step. Each command is stored here before it is sent.")]
    since: Annotated[str, doc("When the step began.", format="date-time")]
    shutdown_timeout: Annotated[str, doc("How long the graceful shutdown may take.")]
    devices: Annotated[tuple[str, ...], doc("The FenceDevices that get a command, and are owed an On.")] = ()
    addressed: Annotated[tuple[str, ...], doc("A hash of what each of them addressed then.")] = ()
    unable: Annotated[tuple[str, ...], doc("The FenceDevices that have no graceful shutdown.")] = ()
    level: Annotated[int, doc("The level that cuts the power, once the shutdown has timed out.")] = 0
    fence: Annotated[str, doc("The NodeFence of a drill.")] = ""
    message: Annotated[str, doc("How it ended.")] = ""

    @property
    def active(self) -> bool:
        """While it is active the node stays cordoned, even if the maintenance is gone."""
        return self.state not in ("Done", "Failed")

    @property
    def owes_an_on(self) -> bool:
        """We may have stopped the machine, and have not started it again. A drill's On is its fence's."""
        return self.state in ("Asking", "ShuttingDown", "Cutting", "Off", "SwitchingOn")


class DrillResult(Model, frozen=True):
    device: Annotated[str, doc("The FenceDevice. Unset for the watchdog.")] = ""
    proven: Annotated[str | None, doc("When a drill last proved it.", format="date-time")] = None
    seconds: Annotated[float, doc("How long that drill took from its start to its proof.")] = 0.0
    failure: Annotated[str, doc("Why its last drill failed, if it did.")] = ""


def watchdog_failure(results: Iterable[DrillResult]) -> str:
    """Why the watchdog gives no proof, as a clause, or "" if no drill speaks against it."""
    failed = any(each.failure and not each.device for each in results)
    return "it failed its last drill, and gives no proof until it passes one" if failed else ""
