"""The log of the service, agents, sites and schedulers: one line an event, on standard error."""

import json
import logging
import os
from datetime import UTC, datetime

from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import printable, quoted

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _Text(logging.Formatter):
    """What a call gives as `extra` follows the message, as `key=value`."""

    def format(self, record: logging.LogRecord) -> str:
        fields = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in _extra(record).items())
        line = printable(" ".join([_time(record), record.levelname, record.getMessage(), *fields]))
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {"time": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            event["traceback"] = self.formatException(record.exc_info)
        return json.dumps(event | _extra(record))


_FORMATS = {"text": _Text, "json": _Json}


def start_logging() -> None:
    name = os.environ.get("PILOTAGE_LOG_FORMAT") or "text"
    if name.lower() not in _FORMATS:
        raise Invalid(f"PILOTAGE_LOG_FORMAT is {quoted(name)}, and must be text or json")
    handler = logging.StreamHandler()
    handler.setFormatter(_FORMATS[name.lower()]())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("pilotage").setLevel(logging.INFO)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def _extra(record: logging.LogRecord) -> dict[str, object]:
    return {key: value for key, value in vars(record).items() if key not in _STANDARD}
