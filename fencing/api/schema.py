"""What our resources' types say about themselves, and the CRD that follows from it.

A field's type, default, description and rules stand once, on the type. The CRD and the reference page are made from
there, so that neither can drift.
"""

import inspect
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import inspect as types

from fencing.api import durations, keys, times
from fencing.api.objects import Kind, Model, Object

Json = dict[str, Any]


def doc(description: str, **constraints: Any) -> msgspec.Meta:
    """A field's `kubectl explain` text, with OpenAPI constraints. `rules` takes a list of `rule(...)`."""
    if "rules" in constraints:
        constraints["x-kubernetes-validations"] = constraints.pop("rules")
    return msgspec.Meta(extra_json_schema={"description": description, **constraints})


def rule(expression: str, message: str) -> Json:
    return {"rule": expression, "message": message}


def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "jsonPath": path, "type": kind, **({"priority": 1} if wide else {})}


def duration(description: str, longest: str = "8760h") -> msgspec.Meta:
    bounds = f"duration(self) >= duration('1s') && duration(self) <= duration('{longest}')"
    check = rule(bounds, f"must be a duration from 1s to {longest}, such as 90s or 5m")
    return doc(description, pattern=durations.PATTERN, maxLength=durations.MAX_LENGTH, rules=[check])


def object_name(description: str, **constraints: Any) -> msgspec.Meta:
    return doc(description, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", maxLength=253, **constraints)


def our_kind(name: str, plural: str, *, namespaced: bool = False) -> Kind:
    return Kind(f"{keys.GROUP}/v1", name, plural, namespaced)


IMMUTABLE = rule("self == oldSelf", "cannot be changed")


class Resource(Object, frozen=True):
    """One of our own kinds. Any `Model` inside it may have `RULES`, the CEL rules for the whole of that part."""

    COLUMNS: ClassVar[tuple[Json, ...]] = ()


class StatusCondition(Model, frozen=True):
    type: Annotated[str, doc("The condition's name.", maxLength=316)]
    status: Annotated[Literal["True", "False", "Unknown"], doc("Whether it holds.")]
    reason: Annotated[str, doc("Why, in one word.")] = ""
    message: Annotated[str, doc("Why, in a sentence.")] = ""
    last_transition_time: Annotated[str | None, doc("When the status last changed.", format="date-time")] = None
    observed_generation: Annotated[int | None, doc("The generation that it describes.")] = None


def keyed_list(description: str, key: str, **constraints: Any) -> msgspec.Meta:
    """A list that server-side apply merges by `key`."""
    return doc(description, **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}, **constraints)


Conditions = Annotated[tuple[StatusCondition, ...], keyed_list("The object's conditions.", "type")]


def with_conditions(
    old: tuple[StatusCondition, ...], new: Iterable[tuple[str, bool | None, str, str]], wall: float
) -> tuple[StatusCondition, ...]:
    """`old` with each (type, holds, reason, message) set; None is Unknown. The rest, and unchanged times, are kept."""
    merged = {condition.type: condition for condition in old}
    for name, holds, reason, message in new:
        status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
        before = merged.get(name)
        since = before.last_transition_time if before and before.status == status else times.stamp(wall)
        merged[name] = StatusCondition(name, status, reason, message, since)
    return tuple(merged.values())


def crd(resource: type[Resource]) -> Json:
    kind = resource.KIND
    info = types.type_info(resource)
    assert isinstance(info, types.StructType)
    schema = _struct_schema(info, defaults=True)
    schema["description"] = " ".join(inspect.cleandoc(resource.__doc__ or "").split())
    schema["properties"] = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, **schema["properties"]}
    version: Json = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    if "status" in schema["properties"]:
        version["subresources"] = {"status": {}}
    version["additionalPrinterColumns"] = [*resource.COLUMNS, column("Age", ".metadata.creationTimestamp", "date")]
    names: Json = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower(), "categories": ["fencing"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{keys.GROUP}"},
        "spec": {
            "group": keys.GROUP,
            "names": names,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [version],
        },
    }


def _struct_schema(info: types.StructType, defaults: bool) -> Json:
    root = issubclass(info.cls, Object)
    properties: Json = {}
    required = []
    for member in info.fields:
        name = member.encode_name
        if root and name == "metadata":
            properties[name] = {"type": "object"}
            continue
        # The server fills in a spec's defaults, so that users see them. A status says only what was written.
        filled = defaults and not (root and name == "status")
        properties[name] = _schema(member.type, filled)
        if member.required:
            required.append(name)
        elif filled and member.default is not None:
            value = member.default_factory() if member.default is msgspec.NODEFAULT else member.default
            properties[name]["default"] = msgspec.json.decode(msgspec.json.encode(value))
    schema: Json = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    if rules := getattr(info.cls, "RULES", ()):
        schema["x-kubernetes-validations"] = list(rules)
    return schema


def _schema(info: types.Type, defaults: bool) -> Json:
    match info:
        case types.Metadata():
            inner, extra = _schema(info.type, defaults), info.extra_json_schema or {}
            rules = [*inner.get("x-kubernetes-validations", ()), *extra.get("x-kubernetes-validations", ())]
            return {**inner, **extra, **({"x-kubernetes-validations": rules} if rules else {})}
        case types.StructType():
            return _struct_schema(info, defaults)
        case types.UnionType():
            members = [member for member in info.types if not isinstance(member, types.NoneType)]
            return _schema(members[0], defaults) if len(members) == 1 else {"x-kubernetes-int-or-string": True}
        case types.VarTupleType():
            return {"type": "array", "items": _schema(info.item_type, defaults)}
        case types.DictType():
            return {"type": "object", "additionalProperties": _schema(info.value_type, defaults)}
        case types.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case types.StrType():
            return {"type": "string"}
        case types.IntType():
            return {"type": "integer"}
        case types.FloatType():
            return {"type": "number"}
        case types.BoolType():
            return {"type": "boolean"}
    raise TypeError(f"a CRD cannot express {info}")
