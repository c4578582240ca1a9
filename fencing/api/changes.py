"""What a watch reports."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from fencing.api.objects import Object, Pod


class Scope(NamedTuple):
    """What one watch covers."""

    kind: type[Object]
    namespace: str = ""
    fields: str = ""


def pods_on(node_name: str) -> Scope:
    return Scope(Pod, fields=f"spec.nodeName={node_name}")


class Listed(Struct, frozen=True):
    """Everything in the scope as of `version`.

    `restored` means that etcd has gone back to a snapshot, so earlier versions cannot be compared with these.
    """

    scope: Scope
    objects: Sequence[Object]
    version: int
    restored: bool = False


class Seen(Struct, frozen=True):
    scope: Scope
    obj: Object


class Gone(Struct, frozen=True):
    """`obj` carries the resourceVersion of its deletion."""

    scope: Scope
    obj: Object


class Bookmark(Struct, frozen=True):
    scope: Scope
    version: int


class Broken(Struct, frozen=True):
    """The watch failed, and is being started again."""

    scope: Scope
    message: str


Change = Listed | Seen | Gone | Bookmark | Broken
