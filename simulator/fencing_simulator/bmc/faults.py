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
_DURATIONS = ("slow", "late", "retry_after", "slow_commands", "late_replies", "obey_after", "lock_for")
_LISTS = ("cipher_suites", "reset_types", "obey_after")

# `preset=NAME` stands for these faults. They are our assumptions, not measurements of any product.
PRESETS = {"ordinary": {"slow": 1.0, "late": 3.0}, "slow": {"slow": 3.0, "late": 5.0}}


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
    slow_commands: _Seconds = 0.0
    late_replies: _Seconds = 0.0
    obey_after: Annotated[tuple[_Seconds, ...], msgspec.Meta(max_length=100)] = ()
    lock_after: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0
    lock_for: _Seconds = 0.0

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
    refusal_status: Literal[400, 401, 403] = 401
    old_tls: bool = False


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Faults)}


def changed(faults: Faults, changes: Mapping[str, object]) -> Faults:
    """`faults` with `changes` checked and applied. A value may be text, as a command line gives it."""
    checked = {}
    for written, value in expanded(changes).items():
        name = written.replace("-", "_")
        if name not in _TYPES:
            raise SimulatorError(f"there is no fault {written[:40]!r}. Choose from: {', '.join(_TYPES)}, preset")
        try:
            checked[name] = msgspec.convert(_from_text(name, value), _TYPES[name], strict=False)
        except ValueError as error:
            raise SimulatorError(f"fault {name} cannot be {repr(value)[:40]}: {str(error)[:200]}") from None
    return msgspec.structs.replace(faults, **checked)


def expanded(changes: Mapping[str, object]) -> dict[str, object]:
    """`changes` with its preset written out. A fault that is named beside the preset wins."""
    named = dict(changes)
    if "preset" not in named:
        return named
    preset = str(named.pop("preset"))
    if preset not in PRESETS:
        raise SimulatorError(f"there is no preset {preset[:40]!r}. Choose from: {', '.join(PRESETS)}")
    return {**PRESETS[preset], **named}


def in_effect(faults: Faults) -> dict[str, object]:
    """The fields that differ from a healthy BMC's."""
    healthy = msgspec.structs.asdict(Faults())
    return {name: value for name, value in msgspec.structs.asdict(faults).items() if value != healthy[name]}


def _from_text(name: str, value: object) -> object:
    if name not in _LISTS:
        return _one_from_text(name, value)
    if isinstance(value, str):
        value = [item for item in value.split(",") if item]
    elif name == "obey_after" and isinstance(value, int | float):
        value = [value]
    return [_one_from_text(name, item) for item in value] if isinstance(value, list | tuple) else value


def _one_from_text(name: str, value: object) -> object:
    has_unit = name in _DURATIONS and isinstance(value, str) and value[-1:].isalpha()
    return durations.seconds(str(value)) if has_unit else value
