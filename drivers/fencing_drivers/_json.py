"""Reading a device's JSON, whose shape cannot be trusted."""

import json
from typing import Any


def parse(raw: bytes) -> dict[str, Any] | None:
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def dig(document: Any, *path: str | int) -> Any:
    """What is at `path`, or None."""
    for step in path:
        if isinstance(step, int):
            document = document[step] if isinstance(document, list) and step < len(document) else None
        else:
            document = document.get(step) if isinstance(document, dict) else None
    return document
