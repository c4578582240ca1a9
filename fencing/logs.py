"""Log lines as text or JSON. One record is one line, whatever a user's text holds."""

import json
import logging
import time

from fencing.text import one_line


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03d}Z"
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": when, "level": record.levelname.lower(), "msg": record.getMessage(), **fields})
        extra = "".join(f" {name}={value}" for name, value in fields.items())
        return one_line(f"{when} {record.levelname:<7} {record.getMessage()}{extra}")


def configure(log_format: str) -> None:
    """Send our records to standard error. Libraries stay silent: some log the logins that they send."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    ours = logging.getLogger("fencing")
    ours.handlers[:] = [handler]
    ours.setLevel(logging.INFO)
    ours.propagate = False
    logging.getLogger().handlers[:] = [logging.NullHandler()]
