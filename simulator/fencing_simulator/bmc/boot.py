"""What a machine will boot from: the override that IPMI or Redfish has set, and the image in its virtual drive."""

from dataclasses import dataclass
from typing import Literal

import msgspec

BootDevice = Literal["disk", "pxe", "cdrom", "usb", "floppy", "bios", "diag"]


class Boot(msgspec.Struct, frozen=True):
    """How a machine starts. `media` is the URL of the image in its virtual drive."""

    device: BootDevice
    uefi: bool
    media: str | None


@dataclass(slots=True)
class BootSettings:
    """Redfish sets `device` and `override` apart, so a device may be chosen while the override is disabled."""

    device: BootDevice | None = None
    override: Literal["Disabled", "Once", "Continuous"] = "Disabled"
    uefi: bool = True
    media: str | None = None
    write_protected: bool = True
    ipmi_flags: bytes = bytes(4)  # the rest of IPMI's boot flags, which a client reads back and nothing obeys

    def next_boot(self) -> Boot:
        return Boot(self.device if self.device and self.override != "Disabled" else "disk", self.uefi, self.media)

    def start_boot(self) -> Boot:
        """The boot that starts now. It uses up a one-time override."""
        boot = self.next_boot()
        if self.override == "Once":
            self.device, self.override, self.ipmi_flags = None, "Disabled", bytes(4)
        return boot
