"""Reads a label selector as kubectl's -l takes it, for commands that store one."""

import argparse
import re

from fencing.api.selectors import Requirement, Selector

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME}\s*)?"
_EXISTS = re.compile(rf"(!?)\s*({_KEY})", re.ASCII)
_EQUALS = re.compile(rf"({_KEY})\s*(==?|!=)({_VALUE})", re.ASCII)
_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\(({_VALUE}(?:,{_VALUE})*)\)", re.ASCII)
_LONGEST, _MOST_TERMS = 4096, 32


def parse(text: str) -> Selector:
    """An argparse type. An empty selector is refused, since a variable that is unset would select every node."""
    terms = [term.strip() for term in re.split(r",(?![^()]*\))", text[:_LONGEST])]
    if len(text) > _LONGEST or len(terms) > _MOST_TERMS:
        raise argparse.ArgumentTypeError(f"a selector may have {_MOST_TERMS} terms and {_LONGEST} characters at most")
    labels: dict[str, str] = {}
    tests = []
    for term in terms:
        if found := _EXISTS.fullmatch(term):
            tests.append(Requirement(found[2], "DoesNotExist" if found[1] else "Exists"))
        elif found := _EQUALS.fullmatch(term):
            key, value = found[1], found[3].strip()
            if found[2] == "!=" or labels.setdefault(key, value) != value:
                tests.append(Requirement(key, "NotIn" if found[2] == "!=" else "In", (value,)))
        elif found := _SET.fullmatch(term):
            values = tuple(value.strip() for value in found[3].split(","))
            tests.append(Requirement(found[1], "In" if found[2] == "in" else "NotIn", values))
        else:
            raise argparse.ArgumentTypeError(
                f"{term[:80]!r} is not a label selector. Write it like rack=7, 'rack in (7,8)', rack or '!rack'"
            )
    return Selector(labels, tuple(tests))
