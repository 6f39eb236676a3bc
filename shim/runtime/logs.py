"""Logs on standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from shim.model.text import printable


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return f"{_moment(record)} {record.levelname} {printable(record.message)}"

    def format(self, record: logging.LogRecord) -> str:
        """An exception's message may hold users' text too."""
        return "\n".join(map(printable, super().format(record).split("\n")))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"time": _moment(record), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def _moment(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """If a request is cancelled just as its TLS handshake ends, uvloop writes to the closed socket. Nothing is lost."""
    error = record.exc_info[1] if record.exc_info else None
    return not (str(record.msg).startswith("Fatal error on SSL protocol") and "the handler is closed" in str(error))


def start_logging(as_json: bool = False, level: str = "info") -> None:
    """The level is for our own messages. Libraries show only their warnings: some would log credentials."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("asyncio").addFilter(_is_worth_showing)
    logging.getLogger("shim").setLevel(level.upper())
