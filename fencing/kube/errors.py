"""A failed request to the API server, as one line that says what to do."""

from typing import Any

from fencing.api import keys
from fencing.errors import FencingError


class ApiError(FencingError):
    """`status` is the HTTP status, or 0 if no reply came, in which case a write may still have happened."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0, details: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.details: dict[str, Any] = details if isinstance(details, dict) else {}


class NotInstalled(ApiError):
    """The kind itself is unknown to the server, which is not the same as one object that is missing."""


def from_reply(status: int, path: str, body: Any, retry_after: str) -> ApiError:
    body = body if isinstance(body, dict) else {}
    message = " ".join(str(body.get("message") or f"the API server answered {status}").split())
    details = body.get("details")
    if status == 404 and path.startswith(f"/apis/{keys.GROUP}/") and not (details or {}).get("name"):
        hint = "Install them with: fencing manifests --crds | kubectl apply -f -"
        return NotInstalled(status, f"the cluster does not have the fencing CRDs. {hint}")
    if status == 401:
        message = "the API server refused your credentials. Log in again, or pick another --context"
    elif status == 403 and " cannot " in message:
        message += ". Ask a cluster admin for that right"
    return ApiError(status, message, float(retry_after) if retry_after.isdigit() else 0.0, details)
