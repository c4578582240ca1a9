"""The catalog holds every key that the code uses, and no other."""

import ast
import re

import pytest

from fencing.api import keys
from tests.support.cli import run
from tests.support.manual import ROOT

SOURCES = {path: path.read_text() for path in sorted((ROOT / "fencing").rglob("*.py"))}
# DOMAIN/NAME, unless it is part of a URL or a path, or an API version.
PREFIXED = re.compile(r"(?<![\w./@-])(?!\S*example)(?:[a-z0-9-]+\.)+(?:io|sh|works|com|org|dev|net)/(?!v\d)[\w.-]*\w")
TOKEN_CLAIM = "authentication.kubernetes.io/node-name"
VOLUME_PLUGIN = "kubernetes.io/csi"
TAKE_A_KEY = {"holds", "condition", "tainted", "Taint", "Condition", "StatusCondition"}
HOLD_KEYS = {"labels", "annotations", "finalizers"}


def name_of(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def in_the_place_of_a_key(node):
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[key, *_]) if name_of(owner) in HOLD_KEYS:
            return [key]
        case ast.Call(func=function, args=[key, *_]) if name_of(function) in TAKE_A_KEY:
            return [key]
        case ast.Subscript(value=owner, slice=key) | ast.Compare(left=key, comparators=[owner]):
            return [key] if name_of(owner) in HOLD_KEYS else []
        case ast.keyword(arg=name, value=ast.Dict(keys=found) | ast.Tuple(elts=found)) if name in HOLD_KEYS:
            return found
        case ast.Tuple(elts=[ast.Constant(value=str(name)) as key, ast.Constant(value=bool()), _, _]):
            return [key] if re.fullmatch(r"[A-Z]\w+", name) else []  # For with_conditions.
    return []


def strays(source):
    used = set()
    for node in ast.walk(ast.parse(source.replace("{keys.GROUP}", keys.GROUP))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            used.update(PREFIXED.findall(node.value))
        used.update(key.value for key in in_the_place_of_a_key(node) if isinstance(key, ast.Constant))
    names = {entry.name for entry in keys.CATALOG} | {TOKEN_CLAIM, VOLUME_PLUGIN}
    return {key for key in used - names if f"{key.partition('/')[0]}/" not in names}


def test_the_code_uses_no_key_that_is_not_in_the_catalog():
    found = {str(path.relative_to(ROOT)): stray for path, source in SOURCES.items() if (stray := strays(source))}
    assert not found, "add them to fencing/api/keys.py"


@pytest.mark.parametrize(
    "source",
    [
        'NEW = "nodefencing.io/new"',
        'NEW = f"{keys.GROUP}/new"',
        'hint = f"kubectl label node {name} karpenter.sh/new=true"',
        'node.holds("New")',
        'Taint("new", "NoSchedule")',
        'node.metadata.labels.get("new")',
        '"new" in pod.metadata.annotations',
        'Meta(finalizers=("new",))',
        'with_conditions(old, [("New", True, reason, message)], wall)',
    ],
)
def test_a_key_that_is_not_in_the_catalog_is_noticed(source):
    assert len(strays(source)) == 1


def test_the_catalog_holds_no_key_that_the_code_does_not_use():
    everything = "\n".join(SOURCES.values())
    unused = [name for name in vars(keys) if name.isupper() and len(re.findall(rf"\b{name}\b", everything)) < 2]
    assert not unused


def test_the_command_prints_each_entry_once_and_whole():
    items = run("catalog", "-o", "json").json()["items"]
    assert len({(item["type"], item["name"], item["usedOn"]) for item in items}) == len(keys.CATALOG)
    assert all(all(item.values()) for item in items)
    assert {item["type"] for item in run("catalog", "taint", "-o", "json").json()["items"]} == {"taint"}
