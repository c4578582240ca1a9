"""Filling a Node's labels and annotations into a FenceDevice.

The invariant: a kubelet can edit its own Node, and no such edit may choose where a login or a command goes. Kubernetes
lets it write any annotation, and any label but those under `node-restriction.kubernetes.io/`. So only such a label is
filled in, or an annotation whose digest is in such a label. A kubelet that edits that annotation only breaks its
device.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from fencing.api import keys
from fencing.api.objects import Meta
from fencing.api.safety import upholds

NODE = "{node}"
_PLACEHOLDER = re.compile(r"\{(label|annotation):([A-Za-z0-9][-A-Za-z0-9_./]*)\}")
# A host, a port, a path or an outlet. Nothing in it can add a login to an address, or a word to a command.
_PLAIN = re.compile(r"[A-Za-z0-9\[/][-A-Za-z0-9_.:/%\[\]]{0,254}")


class Placeholder(NamedTuple):
    source: str  # "label" or "annotation"
    key: str


@lru_cache(maxsize=8192)
def found_in(*texts: str) -> tuple[Placeholder, ...]:
    return tuple(sorted({Placeholder(*each) for text in texts for each in _PLACEHOLDER.findall(text)}))


def digest_label(annotation: str) -> str:
    """The label that vouches for an annotation. SHA-224 is the longest SHA-2 that fits in a label's value."""
    return f"{keys.NODE_RESTRICTION}{annotation.rpartition('/')[2]}-sha224"


def digest(value: str) -> str:
    return hashlib.sha224(value.encode()).hexdigest()


def fill(text: str, node: Meta) -> str:
    """Raises ValueError, which says what to do, if the Node lacks a value that can be trusted."""
    return _PLACEHOLDER.sub(lambda found: _value(Placeholder(*found.groups()), node), text).replace(NODE, node.name)


def values(wanted: Iterable[Placeholder], node: Meta) -> dict[Placeholder, str]:
    """Those that the Node can fill in."""
    found = {}
    for each in wanted:
        try:
            found[each] = _value(each, node)
        except ValueError:
            continue
    return found


def node_in(template: str, text: str) -> str | None:
    """The node's name that turns the template into the text, if one does."""
    start, count = template.find(NODE), template.count(NODE)
    name = text[start : start + len(NODE) + (len(text) - len(template)) // count] if count else ""
    return name if name and template.replace(NODE, name) == text else None


def _value(placeholder: Placeholder, node: Meta) -> str:
    source, key = placeholder
    if source == "label" and not key.startswith(keys.NODE_RESTRICTION):
        raise ValueError(f"a node can set the label {key} on itself. Use one that starts with {keys.NODE_RESTRICTION}")
    value = (node.labels if source == "label" else node.annotations).get(key)
    if not value:
        verb = "label" if source == "label" else "annotate"
        raise ValueError(f"the Node has no {source} {key}. Set it with: kubectl {verb} node {node.name} {key}=VALUE")
    if source == "annotation" and not _vouched_for(key, node):
        # Neither the value nor its digest is shown, so that nobody vouches for the kubelet's choice by pasting it.
        raise ValueError(
            f"a node can edit its annotation {key}, and its label {digest_label(key)} does not match that. "
            "Set the annotation from your own records, and the label to its SHA-224"
        )
    if not _PLAIN.fullmatch(value):
        raise ValueError(f"the Node's {source} {key} must be a plain host, port, path or name, of up to 255 characters")
    return value


@upholds("5: a kubelet chooses no address")
def _vouched_for(annotation: str, node: Meta) -> bool:
    return node.labels.get(digest_label(annotation)) == digest(node.annotations[annotation])
