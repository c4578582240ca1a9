"""The Helm chart, made from the same code as the plain manifests.

The manifests are built with a marker in the place of each setting. In their YAML, each marker then becomes the template
that reads that value. A value always enters as JSON, so it stays data.
"""

import json
import re
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import structs

from fencing import __version__
from fencing.api import keys
from fencing.install import alerts, dashboard, manifests, names
from fencing.install.names import manifest
from fencing.install.settings import Json, Settings

_S = TypeVar("_S", bound=msgspec.Struct)
_NAMESPACE = "VALUE(.Release.Namespace)"

_ONLY_IF = {"agent": ".Values.agent.enabled", "policy": ".Values.dryRunPolicy"}
_NOTES = """\
Fencing is installed. It acts on no node by itself until you add a FencingPolicy.
Add your devices, then see whether each node can be fenced:

  fencing check --namespace {{ .Release.Namespace }}
"""
_OWN_NAMESPACE = """\
{{- if or (eq .Release.Namespace "default") (hasPrefix "kube-" .Release.Namespace) }}
{{- if lookup "v1" "Namespace" "" .Release.Namespace }}
{{- fail "the controller may read every Secret in its namespace, so give it one of its own: \
--namespace node-fencing --create-namespace" }}
{{- end }}
{{- end }}
"""


def files() -> dict[str, str]:
    """The chart's files, by their path in it."""
    parts = manifests.parts(_NAMESPACE, _markers(Settings, ".Values"))
    about = {
        "apiVersion": "v2",
        "name": names.APP,
        "description": "Prove that a silent node is off, release its workloads, and bring it back.",
        "version": __version__,
        "appVersion": __version__,
        "kubeVersion": ">=1.30.0-0",
    }
    found = {
        "Chart.yaml": manifests.to_yaml([about]),
        "values.yaml": _values(Settings()),
        "values.schema.json": json.dumps(_schema(), indent=2) + "\n",
        "crds/crds.yaml": manifests.to_yaml(parts.pop("crds")),
        "files/alerts.yaml": manifests.to_yaml([alerts.rules()]),
        "files/dashboard.json": json.dumps(dashboard.dashboard()) + "\n",
        "templates/NOTES.txt": _NOTES,
        "templates/namespaces.yaml": _OWN_NAMESPACE + _shared_namespace(parts.pop("namespaces")[-1]),
        "templates/monitoring.yaml": _monitoring(),
    }
    return found | {f"templates/{name}.yaml": _template(part, _ONLY_IF.get(name, "")) for name, part in parts.items()}


def _markers(kind: type[_S], path: str) -> _S:
    values: dict[str, Any] = {}
    for field in structs.fields(kind):
        where = f"{path}.{field.encode_name}"
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            values[field.name] = _markers(field.type, where)
        else:
            values[field.name] = (f"EACH({where})",) if field.default == () else f"VALUE({where})"
    return kind(**values)


def _template(objects: list[Json], condition: str = "") -> str:
    text = manifests.to_yaml(objects)
    text = re.sub(r"VALUE\((.+)\)$", r"{{ toJson \1 }}", text, flags=re.M)
    text = re.sub(r"^( *)- EACH\((.+)\)$", r"\1{{- range \2 }}\n\1- {{ toJson . }}\n\1{{- end }}", text, flags=re.M)
    return f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n" if condition else text


def _shared_namespace(namespace: Json) -> str:
    """Other tools use it too, so the chart makes it only if it is missing, and never deletes it."""
    namespace["metadata"]["annotations"] = {keys.HELM_KEEP: "keep"}
    return _template([namespace], f'not (lookup "v1" "Namespace" "" "{keys.MAINTENANCE_LEASES}")')


def _monitoring() -> str:
    api = "monitoring.coreos.com/v1"
    scrape = {"selector": {"matchLabels": names.labels()}, "podMetricsEndpoints": [{"port": "metrics"}]}
    operators = [
        manifest(api, "PodMonitor", names.APP, _NAMESPACE, spec=scrape),
        manifest(api, "PrometheusRule", names.APP, _NAMESPACE, spec='VALUE((.Files.Get "files/alerts.yaml"|fromYaml))'),
    ]
    for each in operators:
        each["metadata"]["labels"] = "VALUE(.Values.monitoring.labels)"
    data = {"node-fencing.json": 'VALUE((.Files.Get "files/dashboard.json"))'}
    board = manifest("v1", "ConfigMap", f"{names.APP}-dashboard", _NAMESPACE, data=data)
    board["metadata"]["labels"]["grafana_dashboard"] = "1"
    return _template(operators, ".Values.monitoring.prometheusOperator") + _template(
        [board], ".Values.monitoring.dashboard"
    )


def _values(settings: msgspec.Struct, indent: str = "") -> str:
    text = ""
    for field in structs.fields(settings):
        value = getattr(settings, field.name)
        if isinstance(value, msgspec.Struct):
            text += f"\n{indent}{field.encode_name}:\n{_values(value, indent + '  ')}"
        else:
            said = get_args(field.type)[1].description
            text += f"{indent}# {said}\n{indent}{field.encode_name}: {json.dumps(value)}\n"
    return text


def _schema() -> Json:
    _, definitions = msgspec.json.schema_components([Settings], ref_template="#/definitions/{name}")
    root = definitions.pop(Settings.__name__)
    # Helm adds this one to a chart that is part of another.
    root["properties"]["global"] = {"type": "object"}
    return {**root, "definitions": definitions}
