"""Who asked for a fence, and who changed the request. An admission policy lets nobody sign with another's name."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

_LONGEST = 512
# By the field of the spec that the request sets: its annotation, and what a report says of it.
_REQUESTS = {
    "nodeName": (keys.REQUESTED_BY, ""),
    "force": (keys.FORCED_BY, "forced it"),
    "confirmedOff": (keys.CONFIRMED_BY, "confirmed that the machine was off"),
    "cancel": (keys.CANCELLED_BY, "withdrew it"),
    "rejoin": (keys.REJOINED_BY, "let the node rejoin"),
}


def signature(client: Client, fields: Iterable[str]) -> dict[str, str]:
    """The annotations for a request that sets these fields. There are none if the API server will not name the user."""
    user = _user(client)
    return {_REQUESTS[field][0]: user for field in fields if user and field in _REQUESTS}


def later_requests(fence: NodeFence) -> Iterator[str]:
    signed = fence.metadata.annotations
    return (f"{signed[key]} {what}." for key, what in _REQUESTS.values() if what and signed.get(key))


@functools.lru_cache(maxsize=1)
def _user(client: Client) -> str:
    try:
        review = client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    except ApiError:
        return ""
    name = str(review.get("status", {}).get("userInfo", {}).get("username", ""))
    return name if len(name) <= _LONGEST else ""
