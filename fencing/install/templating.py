"""Lets one piece of code build both the plain manifests and the Helm chart's templates.

For the chart, the manifests are built with a marker in the place of each setting, and `template` then turns each marker
into the Helm expression that reads that value. A value always enters as JSON, so it stays data. A setting that is only
copied into an object needs nothing from here. One that is merged or tested needs `merged`, `only_if` or `unless`.
"""

import json
import re
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from fencing.install import names
from fencing.install.settings import Json

_S = TypeVar("_S", bound=msgspec.Struct)
_MERGE = f"{names.APP}.merge"
# `helm upgrade --reuse-values` gives no default to a value that the installed release did not have.
_DEFAULT_IN_TEMPLATE = ("enabled", "priorityClassName", "runbookUrl")

HELPERS = f"""\
{{{{- /* Merges a list of maps into JSON. Of two with the same key, the later one wins. */}}}}
{{{{- define "{_MERGE}" }}}}
{{{{- $all := dict }}}}
{{{{- range . }}}}{{{{ range $key, $value := . }}}}{{{{ $_ := set $all $key $value }}}}{{{{ end }}}}{{{{ end }}}}
{{{{- toJson $all }}}}
{{{{- end }}}}
"""


class Marker(str):
    """Stands for the value of a Helm expression."""

    expression: str

    def __new__(cls, expression: str) -> "Marker":
        # In hexadecimal, so that YAML neither quotes nor folds it.
        marker = super().__new__(cls, f"VALUE_{expression.encode().hex()}")
        marker.expression = expression
        return marker


def markers(kind: type[_S], path: tuple[str, ...] = ()) -> _S:
    """Settings in which each value is a marker."""
    values: dict[str, Any] = {}
    for field in structs.fields(kind):
        where = (*path, field.encode_name)
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            values[field.name] = markers(field.type, where)
        elif field.default == ():
            values[field.name] = (f"EACH(.Values.{'.'.join(where)})",)
        elif field.encode_name in _DEFAULT_IN_TEMPLATE:
            values[field.name] = Marker(f"(dig {' '.join(map(json.dumps, (*where, field.default)))} .Values.AsMap)")
        else:
            values[field.name] = Marker(f".Values.{'.'.join(where)}")
    return kind(**values)


def merged(*maps: Json) -> Any:
    """All their keys. Of two maps with the same key, the later one wins."""
    if not any(isinstance(each, Marker) for each in maps):
        return {key: value for each in maps for key, value in each.items()}
    listed = (each.expression if isinstance(each, Marker) else f"(fromJson `{json.dumps(each)}`)" for each in maps)
    return Marker(f'(include "{_MERGE}" (list {" ".join(listed)}) | fromJson)')


def only_if(flag: Any, fields: Json) -> Json:
    """The fields if the setting is true. They must not be the first of a list's item."""
    if isinstance(flag, Marker):
        return {f"IF({flag.expression})": None, **fields, f"END({flag.expression})": None}
    return fields if flag else {}


def unless(flag: Any, fields: Json) -> Json:
    return only_if(Marker(f"not {flag.expression}") if isinstance(flag, Marker) else not flag, fields)


def template(text: str, *conditions: Any) -> str:
    """From YAML with markers to a Helm template, which yields nothing unless all the conditions hold."""
    text = re.sub(
        r"VALUE_(\w+)$", lambda found: f"{{{{ toJson {bytes.fromhex(found[1]).decode()} }}}}", text, flags=re.M
    )
    text = re.sub(r"^( *)- EACH\((.+)\)$", r"\1{{- range \2 }}\n\1- {{ toJson . }}\n\1{{- end }}", text, flags=re.M)
    text = re.sub(r"IF\((.+)\): null$", r"{{- if \1 }}", text, flags=re.M)
    text = re.sub(r"END\(.+\): null$", "{{- end }}", text, flags=re.M)
    for condition in reversed(conditions):
        text = f"{{{{- if {condition.expression} }}}}\n{text}{{{{- end }}}}\n"
    return text
