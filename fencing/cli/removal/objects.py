"""Deleting objects of any kind, and telling whether a namespace holds anything that is not ours."""

from collections.abc import Iterator, Set
from functools import cached_property
from typing import Any
from urllib.parse import quote

from fencing.api.objects import Kind
from fencing.kube.client import Client
from fencing.kube.errors import ApiError

Json = dict[str, Any]
# What Kubernetes, or its distribution, puts in every namespace.
_IN_EVERY_NAMESPACE = {
    "ServiceAccount/default",
    "ConfigMap/kube-root-ca.crt",
    "ConfigMap/openshift-service-ca.crt",
}
_BUILT_IN = ("default", "kube-system", "kube-public")


def label_selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


class Objects:
    """The cluster's objects as plain JSON, with each kind's path from the server's own discovery."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @cached_property
    def _kinds(self) -> dict[tuple[str, str], Kind]:
        groups = self._client.request("GET", "/apis")["groups"]
        found = {}
        for version in ("v1", *(group["preferredVersion"]["groupVersion"] for group in groups)):
            try:
                resources = self._client.request("GET", _root(version))["resources"]
            except ApiError as error:
                # An aggregated API whose server is down must not stop the uninstall.
                if error.status not in (404, 503):
                    raise
                continue
            for each in resources:
                if "/" not in each["name"] and {"list", "delete"} <= set(each["verbs"]):
                    found[_group(version), each["kind"]] = Kind(version, each["kind"], each["name"], each["namespaced"])
        return found

    def _path(self, obj: Json) -> str | None:
        kind, meta = self._kinds.get((_group(obj["apiVersion"]), obj["kind"])), obj["metadata"]
        return kind and f"{_collection(kind, meta.get('namespace', ''))}/{quote(meta['name'], safe='')}"

    def _unless_missing(self, method: str, path: str | None, body: Json | None = None, **options: Any) -> Any:
        try:
            return self._client.request(method, path, body, **options) if path else None
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def get(self, obj: Json) -> Json | None:
        """What is stored under the kind and name of `obj`."""
        stored: Json | None = self._unless_missing("GET", self._path(obj))
        return stored

    def delete(self, obj: Json) -> None:
        self._unless_missing("DELETE", self._path(obj), {"propagationPolicy": "Background"})

    def within(self, namespace: str, labels: str = "") -> Iterator[Json]:
        for kind in self._kinds.values():
            if kind.namespaced and kind.name != "Event":
                page = self._unless_missing("GET", _collection(kind, namespace), query={"labelSelector": labels})
                for item in (page or {}).get("items") or ():
                    yield {"apiVersion": kind.api_version, "kind": kind.name, "metadata": item["metadata"]}

    def others_in(self, namespace: str, ours: Set[str]) -> list[str]:
        """The `Kind/name` of what would be lost with the namespace, apart from `ours`."""
        if namespace in _BUILT_IN:
            return ["Kubernetes' own objects"]
        living = (obj for obj in self.within(namespace) if "deletionTimestamp" not in obj["metadata"])
        return sorted({title(obj) for obj in living} - _IN_EVERY_NAMESPACE - ours)


def title(obj: Json) -> str:
    return f"{obj['kind']}/{obj['metadata']['name']}"


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def _collection(kind: Kind, namespace: str) -> str:
    inside = f"/namespaces/{quote(namespace, safe='')}" if kind.namespaced else ""
    return f"{_root(kind.api_version)}{inside}/{kind.plural}"
