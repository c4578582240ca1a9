"""A record of IPMI's event log, in words. The codes are those of IPMI v2.0, tables 32-1 and 42-1 to 42-3.

Only the events that can tell why a machine stopped have words of their own. The rest keep their numbers.
"""

_STANDARD, _KERNEL_TEXT = 0x02, 0xF0
_THRESHOLD, _SENSOR_SPECIFIC, _REDUNDANCY, _DEASSERTED = 0x01, 0x6F, 0x0B, 0x80
_LIMITS = [f"{side} {grade}" for side in ("lower", "upper") for grade in ("warning", "critical", "non-recoverable")]
_REDUNDANCY_STATES = {0: "fully redundant", 1: "redundancy lost", 2: "redundancy degraded", 5: "too few are left"}
_WATCHDOG_ACTIONS = {0: "timer expired", 1: "hard reset", 2: "power down", 3: "power cycle", 8: "timer interrupt"}

# By sensor type: its name, and its own events by their offset.
_SENSORS: dict[int, tuple[str, dict[int, str]]] = {
    0x01: ("Temperature", {}),
    0x02: ("Voltage", {}),
    0x03: ("Current", {}),
    0x04: ("Fan", {}),
    0x05: ("Chassis", {0: "opened", 4: "network cable unplugged"}),
    0x07: (
        "Processor",
        {
            0: "internal error (IERR)",
            1: "thermal trip",
            2: "self-test failed",
            3: "hung at start",
            5: "configuration error",
            7: "present",
            8: "disabled",
            10: "throttled",
            11: "uncorrectable machine check",
            12: "correctable machine check",
        },
    ),
    0x08: (
        "Power Supply",
        {
            0: "present",
            1: "failed",
            2: "failure predicted",
            3: "AC lost",
            4: "AC lost or out of range",
            5: "AC out of range",
            6: "configuration error",
        },
    ),
    0x09: (
        "Power Unit",
        {
            0: "powered off",
            1: "power cycle",
            2: "powered down by its 240 VA limit",
            3: "powered down by an interlock",
            4: "AC lost",
            5: "did not obey a power request",
            6: "failed",
            7: "failure predicted",
        },
    ),
    0x0A: ("Cooling Device", {}),
    0x0C: (
        "Memory",
        {
            0: "correctable ECC error",
            1: "uncorrectable ECC error",
            2: "parity error",
            3: "scrub failed",
            4: "module disabled",
            5: "too many correctable errors to log",
            7: "configuration error",
            9: "throttled",
            10: "critically hot",
        },
    ),
    0x0D: ("Drive", {0: "present", 1: "failed", 2: "failure predicted", 5: "array critical", 6: "array failed"}),
    0x0F: ("Firmware", {0: "error", 1: "hung", 2: "progress"}),
    0x10: ("Event Log", {2: "cleared", 3: "logging disabled", 4: "full", 5: "almost full"}),
    0x11: ("Watchdog", {0: "BIOS reset", 1: "OS reset", 2: "OS shut down", 3: "OS power down", 4: "OS power cycle"}),
    0x12: ("System Event", {0: "system reconfigured", 1: "boot", 2: "unknown hardware failure", 5: "clock set"}),
    0x13: (
        "Critical Interrupt",
        {
            0: "diagnostic NMI",
            1: "bus time-out",
            2: "I/O channel check NMI",
            3: "software NMI",
            4: "PCI parity error",
            5: "PCI system error",
            7: "correctable bus error",
            8: "uncorrectable bus error",
            9: "fatal NMI",
            10: "fatal bus error",
        },
    ),
    0x14: ("Button", {0: "power pressed", 1: "sleep pressed", 2: "reset pressed"}),
    0x19: ("Chipset", {0: "did not obey a power request", 1: "thermal trip"}),
    0x1D: ("Boot", {0: "by power up", 1: "by hard reset", 2: "by warm reset", 7: "restart"}),
    0x1E: ("Boot Error", {0: "no bootable media", 2: "no PXE server", 3: "invalid boot sector"}),
    0x1F: ("OS Boot", dict.fromkeys(range(7), "completed")),
    0x20: (
        "OS Critical Stop",
        {
            0: "while it was loading",
            1: "run-time critical stop",
            2: "graceful stop",
            3: "graceful shutdown",
            4: "soft shutdown by the BMC",
            5: "its agent did not respond",
        },
    ),
    0x21: ("Slot", {0: "fault"}),
    0x22: ("ACPI State", {0: "S0 (working)", 4: "S4 (hibernating)", 5: "S5 (soft off)", 7: "G3 (mechanical off)"}),
    0x23: ("Watchdog", _WATCHDOG_ACTIONS),
    0x28: ("BMC Health", {2: "offline", 3: "unavailable", 4: "sensor failed"}),
    0x29: ("Battery", {0: "low", 1: "failed"}),
}


def describe(record: bytes) -> str:
    """Takes the 16 bytes of a record."""
    text = record[5:].rstrip(b"\0\n").decode("latin-1")
    if record[2] == _KERNEL_TEXT and text.isascii() and text.isprintable():
        # Linux writes its panic message in pieces of 11 bytes.
        return f"Text from the kernel, part {record[4] + 1}: {text}"
    if record[2] != _STANDARD:
        return f"Vendor record {record[2]:#04x}: {record[3:].hex(' ')}"
    sensor_type, sensor, kind, offset = record[10], record[11], record[12] & ~_DEASSERTED, record[13] & 0x0F
    name, own_events = _SENSORS.get(sensor_type, (f"Sensor type {sensor_type:#04x}", {}))
    words = {_SENSOR_SPECIFIC: own_events, _REDUNDANCY: _REDUNDANCY_STATES}.get(kind, {}).get(offset)
    if kind == _THRESHOLD and offset < 2 * len(_LIMITS):
        words = f"{_LIMITS[offset // 2]} limit, going {'high' if offset % 2 else 'low'}"
    if sensor_type == 0x20 and kind == _SENSOR_SPECIFIC and offset > 1:
        name = "OS Stop"
    what = f"{name} {words}" if words == "AC lost" else f"{name}: {words or f'event {kind:#04x}, offset {offset}'}"
    return f"{what}{', no longer' if record[12] & _DEASSERTED else ''} (sensor {sensor:#04x})"
