"""Writes daemonset/ from the code: `make generate`. A test fails when the two differ."""

import json
import sys
from pathlib import Path

from fencing import __version__
from fencing.install import alerts, chart, dashboard, manifests, names
from fencing.install.settings import Json

_HEADER = "# Made by `make generate` from fencing/install. Do not edit.\n"


def files() -> dict[str, str]:
    """Every file of daemonset/, by its path there."""
    parts = {f"{name}.yaml": part for name, part in manifests.parts().items()}
    parts["crds/crds.yaml"] = parts.pop("crds.yaml")
    kustomization: Json = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    everything: Json = {
        "resources": ["crds", *(name for name in parts if "/" not in name)],
        "images": [{"name": names.APP, "newTag": __version__}],
    }
    documents = parts | {
        "kustomization.yaml": [kustomization | everything],
        "crds/kustomization.yaml": [kustomization | {"resources": ["crds.yaml"]}],
        "monitoring/alerts.yaml": [alerts.rules()],
    }
    found = {path: manifests.to_yaml(objects) for path, objects in documents.items()}
    found["monitoring/dashboard.json"] = json.dumps(dashboard.dashboard(), indent=2) + "\n"
    found |= {f"chart/{path}": text for path, text in chart.files().items()}
    return {path: _HEADER + text if path.endswith(".yaml") else text for path, text in found.items()}


def write(directory: Path) -> None:
    for name, text in files().items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
