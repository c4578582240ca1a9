"""What every handler of a Redfish request is made of: the request, the reply, refusals, and a table of routes."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from fencing_simulator.bmc.accounts import Account, Role
from fencing_simulator.bmc.device import Device, Reading
from fencing_simulator.bmc.redfish.documents import Document
from fencing_simulator.bmc.sessions import Sessions

T = TypeVar("T")

SESSION_IDLE_LIMIT = 600


class Request(NamedTuple):
    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    document: Document | bytes | None = None  # bytes are XML
    headers: Mapping[str, str] = {}
    restart_bmc: bool = False  # once this reply has been sent


class Refusal(Exception):
    """Ends a request with an error. `code` names a message of DMTF's Base registry."""

    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        detail = {"MessageId": f"Base.1.8.{code}", "Message": message}
        error = {"code": detail["MessageId"], "message": message, "@Message.ExtendedInfo": [detail]}
        self.reply = Reply(status, {"error": error}, headers or {})


def not_found() -> Refusal:
    return Refusal(404, "ResourceMissingAtURI", "There is no such resource.")


def forbidden() -> Refusal:
    return Refusal(403, "InsufficientPrivilege", "This account's role does not allow that.")


class Session(NamedTuple):
    path: str
    account: Account


class ServiceState:
    """What one BMC's Redfish service keeps beside the state that all protocols share."""

    def __init__(self) -> None:
        self.sessions = Sessions[Session](SESSION_IDLE_LIMIT)  # by token
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self.numbers = itertools.count(1)
        self.busy_until: float | None = None
        self.other_power: dict[str, Reading] = {}  # of a mockup's further systems and outlets, by path


class Call(NamedTuple):
    device: Device
    state: ServiceState
    account: Account | None  # None where no login is needed
    request: Request

    @property
    def path(self) -> str:
        return self.request.path

    @property
    def member(self) -> str:
        """The last part of the path, which `*` stands for in a route."""
        return self.path.rpartition("/")[2]

    def has_role(self, role: Role) -> bool:
        return self.account is not None and self.account.role >= role

    def require(self, role: Role) -> None:
        if not self.has_role(role):
            raise forbidden()

    def body(self, kind: type[T]) -> T:
        """The request's JSON, without the annotations that clients copy from a document."""
        try:
            fields = msgspec.json.decode(self.request.body, type=dict[str, Any])
        except (ValueError, RecursionError):
            raise Refusal(400, "MalformedJSON", "Send a JSON object.") from None
        fields = {name: value for name, value in fields.items() if not name.startswith("@odata.")}
        if not fields and self.request.method == "PATCH":
            raise Refusal(400, "NoOperation", "The request changes nothing.")
        try:
            return msgspec.convert(fields, kind)
        except msgspec.ValidationError as error:
            problem = str(error)[:200]
            codes = {"Object contains unknown": "PropertyUnknown", "Object missing": "PropertyMissing"}
            code = next((code for start, code in codes.items() if problem.startswith(start)), "PropertyValueNotInList")
            raise Refusal(400, code, f"{problem}.") from None


class Changes(msgspec.Struct, forbid_unknown_fields=True):
    """The base of a PATCH's body. A property that cannot be written refuses the whole request."""


Handler = Callable[[Call], Document | Reply | Awaitable[Reply]]
Methods = dict[str, Handler]
Routes = dict[str, Methods]  # by path. A last part of `*` stands for any member of a collection

DONE = Reply(204)
