"""What every reader yields, and where it says what it could not read."""

import contextlib
from collections.abc import Iterator

import msgspec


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


class Unclear(Exception):
    """One row or object cannot be read without a guess. The message quotes no value that could be a password."""


class Findings:
    """Each sentence with the places that it is true of, so that one cause in 500 rows is one line."""

    def __init__(self) -> None:
        self.errors: dict[str, dict[str, None]] = {}
        self.warnings: dict[str, dict[str, None]] = {}

    def error(self, where: str, sentence: str) -> None:
        self.errors.setdefault(sentence, {})[where] = None

    def warn(self, where: str, sentence: str) -> None:
        self.warnings.setdefault(sentence, {})[where] = None

    @contextlib.contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Notes what is unclear in the block and goes on, so that one run names every fault."""
        try:
            yield
        except (Unclear, msgspec.ValidationError) as error:
            self.error(where, str(error))
