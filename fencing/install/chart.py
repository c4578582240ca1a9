"""The Helm chart, made from the same code as the plain manifests. `templating` says how."""

import json
from typing import cast, get_args

import msgspec
from msgspec import structs

from fencing import __version__
from fencing.api import keys
from fencing.install import alerts, dashboard, manifests, names, templating
from fencing.install.names import manifest
from fencing.install.settings import RUNBOOKS, Json, Settings
from fencing.install.templating import Marker

_NAMESPACE = Marker(".Release.Namespace")
_VALUES = templating.markers(Settings)
_EXTRA_OBJECTS = """\
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
"""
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
    parts = manifests.all_parts(_NAMESPACE, _VALUES)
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
        "crds/crds.yaml": manifests.to_yaml(parts.pop("crds").objects),
        "files/alerts.yaml": manifests.to_yaml([alerts.rules()]),
        "files/dashboard.json": json.dumps(dashboard.dashboard()) + "\n",
        "templates/NOTES.txt": templating.template(_NOTES, _VALUES.enabled),
        "templates/_helpers.tpl": templating.HELPERS,
        "templates/namespaces.yaml": templating.template(_OWN_NAMESPACE, _VALUES.enabled)
        + _shared_namespace(parts.pop("namespaces").objects[-1]),
        "templates/extra-objects.yaml": templating.template(_EXTRA_OBJECTS, _VALUES.enabled),
        "templates/monitoring.yaml": _monitoring(),
    }
    return found | {f"templates/{name}.yaml": _template(part.objects, *part.conditions) for name, part in parts.items()}


def _template(objects: list[Json], *conditions: object) -> str:
    return templating.template(manifests.to_yaml(objects), _VALUES.enabled, *conditions)


def _shared_namespace(namespace: Json) -> str:
    """Other tools use it too, so the chart makes it only if it is missing, and never deletes it."""
    namespace["metadata"]["annotations"] = {keys.HELM_KEEP: "keep"}
    return _template([namespace], Marker(f'not (lookup "v1" "Namespace" "" "{keys.MAINTENANCE_LEASES}")'))


def _monitoring() -> str:
    api = "monitoring.coreos.com/v1"
    scrape = {"selector": {"matchLabels": names.labels()}, "podMetricsEndpoints": [{"port": "metrics"}]}
    base = f'(print "runbook_url: " {cast(Marker, _VALUES.monitoring.runbook_url).expression})'
    rules = Marker(f'(.Files.Get "files/alerts.yaml" | replace "runbook_url: {RUNBOOKS}" {base} | fromYaml)')
    operators = [
        manifest(api, "PodMonitor", names.APP, _NAMESPACE, spec=scrape),
        manifest(api, "PrometheusRule", names.APP, _NAMESPACE, spec=rules),
    ]
    for each in operators:
        each["metadata"]["labels"] = _VALUES.monitoring.labels
    data = {"node-fencing.json": Marker('(.Files.Get "files/dashboard.json")')}
    board = manifest("v1", "ConfigMap", f"{names.APP}-dashboard", _NAMESPACE, data=data)
    board["metadata"]["labels"]["grafana_dashboard"] = "1"
    return _template(operators, _VALUES.monitoring.prometheus_operator) + _template(
        [board], _VALUES.monitoring.dashboard
    )


def _values(settings: msgspec.Struct, indent: str = "") -> str:
    text = ""
    for field in structs.fields(settings):
        value = getattr(settings, field.name)
        if isinstance(value, msgspec.Struct):
            text += f"\n{indent}{field.encode_name}:\n{_values(value, indent + '  ')}"
        else:
            meaning = get_args(field.type)[1].description
            text += f"{indent}# {meaning}\n{indent}{field.encode_name}: {json.dumps(value)}\n"
    return text


def _schema() -> Json:
    _, definitions = msgspec.json.schema_components([Settings], ref_template="#/definitions/{name}")
    root = definitions.pop(Settings.__name__)
    # Helm adds this one to a chart that is part of another.
    root["properties"]["global"] = {"type": "object"}
    return {**root, "definitions": definitions}
