"""Kubernetes objects from YAML or JSON files, as `kubectl get` prints them or as they were applied."""

import base64
import json
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from fencing import userfiles
from fencing.errors import FencingError
from fencing.inventory.model import Findings, Unclear, UnknownFormat

HOST, TEMPLATE, SECRET, NODE = "BareMetalHost", "FenceAgentsRemediationTemplate", "Secret", "Node"
REMEDIATION = "FenceAgentsRemediation"
INSTALL_CONFIG = "install-config.yaml"  # OpenShift's, which has no kind
_INSTALL_CONFIG_KEYS = {"baseDomain", "platform", "controlPlane"}


class Part(msgspec.Struct, frozen=True, rename="camel"):
    """The fields of a peer's object that matter here."""


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str | None = None
    uid: str | None = None
    annotations: dict[str, Any] | None = None


class _Head(Part, frozen=True):
    kind: str
    metadata: Metadata | None = None
    items: list[Any] | None = None


class _Secret(Part, frozen=True):
    data: dict[str, str | None] | None = None
    string_data: dict[str, str | None] | None = None


class Found(NamedTuple):
    where: str
    metadata: Metadata
    body: Any


class Objects:
    """The objects of all files together, since a host and its Secret may be in different ones."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.of_kind: dict[str, list[Found]] = defaultdict(list)
        self._secrets: dict[str, list[Found]] = defaultdict(list)

    def add(self, path: str, text: str) -> None:
        documents = _documents(text)
        if not any(_is_install_config(each) or (isinstance(each, dict) and "kind" in each) for each in documents):
            raise UnknownFormat
        for number, document in enumerate(documents, 1):
            if _is_install_config(document):
                self.of_kind[INSTALL_CONFIG].append(Found(path, Metadata(), document))
            elif document is not None:
                self._add(path, f"{path}: document {number}", document, in_list=False)

    def secret(self, name: str, namespace: str | None) -> dict[str, str] | None:
        """The Secret's keys and values. An object with no namespace matches any."""
        named = self._secrets.get(name, [])
        matches = [one for one in named if one.metadata.namespace == namespace] or [
            one for one in named if not (one.metadata.namespace and namespace)
        ]
        contents = [_contents(name, one) for one in matches]
        if any(other != contents[0] for other in contents):
            raise Unclear(f"there are several different Secrets named {name}")
        return contents[0] if contents else None

    def _add(self, path: str, where: str, document: object, in_list: bool) -> None:
        with self._findings.at(where):
            head = msgspec.convert(document, _Head)
            metadata = head.metadata or Metadata()
            found = Found(f"{path}: {head.kind} {metadata.name}", metadata, document)
            if head.kind.endswith("List") and not in_list:
                for number, item in enumerate(head.items or (), 1):
                    implied = {"kind": head.kind.removesuffix("List")} if head.kind != "List" else {}
                    whole = implied | item if isinstance(item, dict) else item
                    self._add(path, f"{where}, item {number}", whole, in_list=True)
            elif head.kind == SECRET:
                self._secrets[metadata.name].append(found)
            elif head.kind in (HOST, TEMPLATE, REMEDIATION, NODE):
                self.of_kind[head.kind].append(found)
            else:
                self._findings.warn(found.where, f"not imported: only a {HOST} or a {TEMPLATE} gives devices")


def warn_of_unread_fields(where: str, body: dict[str, Any], kind: type[Part], findings: Findings) -> None:
    if unread := body.keys() - set(kind.__struct_encode_fields__):
        findings.warn(where, f"fields that are not imported: {', '.join(sorted(unread))}")


def _is_install_config(document: object) -> bool:
    return isinstance(document, dict) and "kind" not in document and not _INSTALL_CONFIG_KEYS.isdisjoint(document)


def _documents(text: str) -> list[object]:
    if text.lstrip().startswith("{"):
        try:
            return [json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeated_keys)]
        except (ValueError, RecursionError):
            pass  # YAML reads more than JSON does, and says where it fails
    return userfiles.yaml_documents(text)


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) != len(pairs):
        raise FencingError("repeats a key within one JSON object")
    return found


def _contents(name: str, found: Found) -> dict[str, str]:
    secret, contents = msgspec.convert(found.body, _Secret), {}
    for key, value in (secret.data or {}).items():
        try:
            contents[key] = base64.b64decode("".join((value or "").split()), validate=True).decode()
        except ValueError:
            raise Unclear(f"the key {key} of the Secret {name} is not text in base64") from None
    return contents | {key: value or "" for key, value in (secret.string_data or {}).items()}
