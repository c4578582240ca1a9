"""The virtual CD drive. Clients look for it under the manager or under the system, so both show the same one.

Inserting an image records its URL. Nothing is fetched.
"""

from typing import Annotated

import msgspec

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.redfish.documents import MANAGER, SYSTEM, Document, collection, resource
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Refusal, Reply, Routes

MAX_URL = 2048
_INSERT, _EJECT = "VirtualMedia.InsertMedia", "VirtualMedia.EjectMedia"


class _Insert(msgspec.Struct):
    """A login for the image's server may come too. It is not kept."""

    Image: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_URL)]
    Inserted: bool = True
    WriteProtected: bool = True


def _drive(call: Call) -> Document:
    boot = call.device.chassis.boot
    return resource(
        call.path,
        "VirtualMedia",
        "Virtual CD",
        MediaTypes=["CD", "DVD"],
        Image=boot.media,
        ImageName=boot.media and boot.media.partition("?")[0].rpartition("/")[2],
        Inserted=boot.media is not None,
        ConnectedVia="URI" if boot.media else "NotConnected",
        WriteProtected=boot.write_protected,
        Actions={f"#{action}": {"target": f"{call.path}/Actions/{action}"} for action in (_INSERT, _EJECT)},
    )


def _insert(call: Call) -> Reply:
    call.require(Role.Operator)
    asked, boot = call.body(_Insert), call.device.chassis.boot
    # A user's on command gets the URL, and must not take it for an option.
    if not asked.Image.isprintable() or asked.Image.startswith("-"):
        raise Refusal(400, "ActionParameterValueFormatError", "Image must be a URL.")
    if not asked.Inserted:
        raise Refusal(400, "ActionParameterNotSupported", "Inserted must be true.")
    if boot.media is not None:
        raise Refusal(409, "ResourceInUse", "The drive holds an image. Eject it first.")
    boot.media, boot.write_protected = asked.Image, asked.WriteProtected
    return DONE


def _eject(call: Call) -> Reply:
    call.require(Role.Operator)
    boot = call.device.chassis.boot
    boot.media, boot.write_protected = None, True
    return DONE


def _routes(drives: str) -> Routes:
    return {
        drives: {"GET": lambda call: collection(drives, "VirtualMedia", [f"{drives}/Cd"])},
        f"{drives}/Cd": {"GET": _drive},
        f"{drives}/Cd/Actions/{_INSERT}": {"POST": _insert},
        f"{drives}/Cd/Actions/{_EJECT}": {"POST": _eject},
    }


ROUTES = _routes(f"{SYSTEM}/VirtualMedia") | _routes(f"{MANAGER}/VirtualMedia")
