"""The device that every reader yields, and the errors and warnings that it collects."""

import contextlib
from collections.abc import Iterator

import msgspec

from fencing.errors import FencingError

FORMATS = (
    "The formats are: CSV with the columns node and address, NetBox's CSV export of devices with Name and OOB IP, "
    "Metal3 BareMetalHosts, OpenShift's install-config.yaml, Fence Agents Remediation templates, "
    "and a Pacemaker CIB from `cibadmin --query`"
)


class Device(msgspec.Struct, frozen=True, kw_only=True):
    where: str  # the file, and the row or object in it
    node: str | None  # None is every node
    address: str
    options: dict[str, str] = {}
    secret: dict[str, str] = {}
    secret_name: str = ""  # a Secret that the user supplies, instead of `secret`
    level: int | None = None  # None if the source does not say
    timeout: str = ""
    check_identity: bool = True

    def resolved(self) -> tuple[str, dict[str, str]]:
        """Its address and options, with `{node}` filled in."""
        node = self.node or "any-node"
        options = {name: value.replace("{node}", node) for name, value in self.options.items()}
        return self.address.replace("{node}", node), options


class Unclear(Exception):
    """One row or object cannot be read without a guess. The message quotes no value that could be a password."""


class UnknownFormat(FencingError):
    def __init__(self) -> None:
        super().__init__(f"has an unknown format. {FORMATS}")


class Findings:
    """Errors and warnings, each with the places where it applies, so that one cause in 500 rows is one line."""

    def __init__(self) -> None:
        self.errors: dict[str, dict[str, None]] = {}
        self.warnings: dict[str, dict[str, None]] = {}

    def error(self, where: str, sentence: str) -> None:
        self.errors.setdefault(sentence, {})[where] = None

    def warn(self, where: str, sentence: str) -> None:
        self.warnings.setdefault(sentence, {})[where] = None

    @contextlib.contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Records an error that the block raises and goes on, so that one run names every fault."""
        try:
            yield
        except (Unclear, msgspec.ValidationError) as error:
            self.error(where, str(error))
