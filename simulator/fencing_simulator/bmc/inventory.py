"""What a machine says that it is. IPMI's FRU and Redfish give the same answers, which follow from the UUID."""

import hashlib
from typing import Literal

MANUFACTURER = "Node Fencing"
MODEL = "Simulated Machine"
FIRMWARE = (1, 0)
SUBNET_MASK = "255.255.255.0"
MAX_ASSET_TAG = 63  # the longest field of a FRU


def serial_number(uuid: str) -> str:
    return "SIM" + hashlib.sha256(uuid.encode()).hexdigest()[:10].upper()


def mac_address(uuid: str, port: Literal["host", "bmc"], number: int = 0) -> bytes:
    """A locally administered address, which no real card has."""
    return b"\x02" + hashlib.sha256(f"{uuid} {port} {number}".encode()).digest()[:5]
