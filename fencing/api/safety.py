"""Names for the code that upholds the safety rules of docs/how-it-works.md.

`make mutants` breaks each named function in turn, and shows that the simulation notices.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
GUARDS: dict[str, Callable[..., Any]] = {}


def upholds(name: str) -> Callable[[F], F]:
    """`name` is the rule's number, a colon and a few words. The function is left as it is."""

    def register(function: F) -> F:
        GUARDS[name] = function
        return function

    return register
