"""Every way in which a simulated BMC can go wrong or be unusual. Python, flags and YAML share these names."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from fencing.api import durations
from fencing_simulator.bmc.errors import SimulatorError

ResetType = Literal[
    "On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PowerCycle", "Nmi"
]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86400)]
_DURATIONS = ("slow", "late", "retry_after")
_LISTS = ("cipher_suites", "reset_types")


class Faults(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults are a BMC that obeys at once and tells the truth. docs/simulator.md describes each field."""

    slow: _Seconds = 0.0
    silent: bool = False
    ignore_off: bool = False
    late: _Seconds = 0.0
    stuck_powering_off: bool = False
    errors: bool = False
    refuse_login: bool = False
    session_limit: Annotated[int, msgspec.Meta(ge=0)] | None = None
    packet_loss: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    wrong_identity: bool = False
    reads_off: bool = False
    hung: bool = False

    cipher_suites: tuple[Literal[3, 17], ...] = (3, 17)

    tasks: bool = False
    retry_after: _Seconds = 0.0
    paged: bool = False
    odd_reset_target: bool = False
    action_info: bool = False
    reset_types: tuple[ResetType, ...] = (
        "On",
        "ForceOn",
        "ForceOff",
        "GracefulShutdown",
        "GracefulRestart",
        "ForceRestart",
        "PowerCycle",
        "Nmi",
    )
    redfish_auth: Literal["both", "basic", "session"] = "both"


def changed(faults: Faults, changes: Mapping[str, object]) -> Faults:
    """`faults` with `changes` checked and applied. A value may be text, as a command line gives it."""
    types = {field.name: field.type for field in msgspec.structs.fields(Faults)}
    checked = {}
    for written, value in changes.items():
        name = written.replace("-", "_")
        if name not in types:
            raise SimulatorError(f"there is no fault {written[:40]!r}. Choose from: {', '.join(types)}")
        try:
            checked[name] = msgspec.convert(_from_text(name, value), types[name], strict=False)
        except ValueError as error:
            raise SimulatorError(f"fault {name} cannot be {repr(value)[:40]}: {str(error)[:200]}") from None
    return msgspec.structs.replace(faults, **checked)


def in_effect(faults: Faults) -> dict[str, object]:
    """The fields that differ from a healthy BMC's."""
    healthy = msgspec.structs.asdict(Faults())
    return {name: value for name, value in msgspec.structs.asdict(faults).items() if value != healthy[name]}


def _from_text(name: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    if name in _DURATIONS and value[-1:].isalpha():
        return durations.seconds(value)
    if name in _LISTS:
        return [item for item in value.split(",") if item]
    return value
