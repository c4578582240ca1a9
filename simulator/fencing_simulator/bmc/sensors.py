"""The sensors that every simulated machine has. A reading is fixed until someone sets it."""

from typing import Literal, NamedTuple

from fencing_simulator.bmc.errors import SimulatorError

Unit = Literal["degrees C", "RPM", "V", "W"]


class Sensor(NamedTuple):
    """IPMI sends a reading as one byte, which counts steps of 10 ** `exponent`."""

    number: int
    label: str
    unit: Unit
    exponent: int
    while_on: float
    while_off: float | None
    lower_critical: float | None
    upper_critical: float | None

    def steps(self, value: float) -> int:
        return round(value / 10.0**self.exponent)

    def too_low(self, value: float | None) -> bool:
        return value is not None and self.lower_critical is not None and value <= self.lower_critical

    def too_high(self, value: float | None) -> bool:
        return value is not None and self.upper_critical is not None and value >= self.upper_critical


SENSORS = {
    "cpu_temperature": Sensor(0x30, "CPU Temp", "degrees C", 0, 45, None, None, 95),
    "inlet_temperature": Sensor(0x31, "Inlet Temp", "degrees C", 0, 22, 22, None, 45),
    "fan": Sensor(0x32, "Fan", "RPM", 2, 6000, None, 500, None),
    "voltage": Sensor(0x60, "12V", "V", -1, 12, None, 10.8, 13.2),
    "power": Sensor(0x34, "Power", "W", 1, 200, 10, None, 2000),
}


def checked(name: str, value: object) -> float:
    """A reading for the sensor `name`. It may be text, as a command line gives it."""
    if name not in SENSORS:
        raise SimulatorError(f"there is no sensor {name[:40]!r}. Choose from: {', '.join(SENSORS)}")
    sensor = SENSORS[name]
    highest = 255 * 10.0**sensor.exponent
    refusal = SimulatorError(
        f"{name} cannot read {repr(value)[:40]}. Give a number from 0 to {highest:g} {sensor.unit}"
    )
    try:
        number = float(str(value))
    except ValueError:
        raise refusal from None
    if not 0 <= number <= highest:
        raise refusal
    return number
