"""The chassis: its identify light and asset tag, which the system shows too, and its thermal and power readings."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.redfish import power
from fencing_simulator.bmc.redfish.documents import (
    CHASSIS,
    CHASSIS_COLLECTION,
    MANAGER,
    SYSTEM,
    Document,
    collection,
    link,
    resource,
    status,
)
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Changes, Reply, Routes
from fencing_simulator.bmc.sensors import SENSORS, Unit

_THERMAL, _POWER = f"{CHASSIS}/Thermal", f"{CHASSIS}/Power"


class LabelChanges(Changes):
    IndicatorLED: Literal["Lit", "Blinking", "Off"] | UnsetType = UNSET
    AssetTag: Annotated[str, msgspec.Meta(max_length=inventory.MAX_ASSET_TAG)] | UnsetType = UNSET


def change_labels(call: Call, changes: LabelChanges) -> Reply:
    call.require(Role.Operator)
    chassis = call.device.chassis
    if changes.IndicatorLED is not UNSET:
        chassis.set_light(0 if changes.IndicatorLED == "Off" else math.inf, changes.IndicatorLED == "Blinking")
    if changes.AssetTag is not UNSET:
        chassis.asset_tag = changes.AssetTag
    return DONE


def labels(call: Call) -> Document:
    chassis = call.device.chassis
    light = "Off" if not chassis.light_on else "Blinking" if chassis.light_blinks else "Lit"
    return {"IndicatorLED": light, "AssetTag": chassis.asset_tag}


def common_properties(call: Call) -> Document:
    """What the chassis and the system both show."""
    reading = power.read(call)
    return {
        "PowerState": reading,
        "Status": status("StandbyOffline" if reading == "Off" else "Enabled"),
        "Manufacturer": inventory.MANUFACTURER,
        "Model": inventory.MODEL,
        "SerialNumber": inventory.serial_number(call.device.chassis.uuid),
        **labels(call),
    }


def _chassis(call: Call) -> Document:
    return resource(
        CHASSIS,
        "Chassis",
        call.device.name,
        ChassisType="RackMount",
        **common_properties(call),
        Thermal=link(_THERMAL),
        Power=link(_POWER),
        Links={"ComputerSystems": [link(SYSTEM)], "ManagedBy": [link(MANAGER)]},
    )


def _readings(call: Call, array: str, unit: Unit, reading: str) -> list[Document]:
    """The members of `array`, one for each sensor with that unit. `reading` is the property that holds the value."""
    members: list[Document] = []
    for name, sensor in SENSORS.items():
        if sensor.unit != unit:
            continue
        value = call.device.chassis.reading(name)
        health = "Critical" if sensor.too_low(value) or sensor.too_high(value) else "OK"
        member = _member(call, array, len(members), sensor.label) | {
            reading: round(value) if value is not None and unit == "RPM" else value,
            "Status": status("StandbyOffline" if value is None else "Enabled", health),
        }
        if unit != "W":  # Redfish has no thresholds for it
            member |= {"LowerThresholdCritical": sensor.lower_critical, "UpperThresholdCritical": sensor.upper_critical}
        members.append(member)
    return members


def _member(call: Call, array: str, place: int, name: str) -> Document:
    return {"@odata.id": f"{call.path}#/{array}/{place}", "MemberId": str(place), "Name": name}


def _thermal(call: Call) -> Document:
    fans = [fan | {"ReadingUnits": "RPM"} for fan in _readings(call, "Fans", "RPM", "Reading")]
    temperatures = _readings(call, "Temperatures", "degrees C", "ReadingCelsius")
    return resource(_THERMAL, "Thermal", "Thermal", Temperatures=temperatures, Fans=fans)


def _power(call: Call) -> Document:
    supplies = [
        _member(call, "PowerSupplies", place, f"Supply {place + 1}")
        | {"Status": status("Enabled" if on else "StandbyOffline")}
        for place, on in enumerate(call.device.chassis.supplies)
    ]
    return resource(
        _POWER,
        "Power",
        "Power",
        PowerControl=_readings(call, "PowerControl", "W", "PowerConsumedWatts"),
        Voltages=_readings(call, "Voltages", "V", "ReadingVolts"),
        PowerSupplies=supplies,
    )


ROUTES: Routes = {
    CHASSIS_COLLECTION: {"GET": lambda call: collection(CHASSIS_COLLECTION, "Chassis", [CHASSIS])},
    CHASSIS: {"GET": _chassis, "PATCH": lambda call: change_labels(call, call.body(LabelChanges))},
    _THERMAL: {"GET": _thermal},
    _POWER: {"GET": _power},
}
