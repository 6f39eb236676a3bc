"""How a request can fail. Each error reads as one line that names the cause."""

import json
import math
from dataclasses import dataclass
from typing import Self

from shim.kube.protobuf import MAGIC, status_fields

LONGEST_MESSAGE = 600


@dataclass(eq=False)
class ApiError(Exception):
    """The API server answered with an error. After a 5xx a write may still have been applied."""

    status: int
    reason: str = ""
    message: str = ""
    retry_after: float | None = None
    request: str = ""

    @classmethod
    def from_reply(cls, request: str, status: int, phrase: str, body: bytes, retry_after: str | None = None) -> Self:
        """The body is a Status, or plain text from throttling or a proxy."""
        text = body.decode(errors="replace")
        try:
            fields = status_fields(body) if body.startswith(MAGIC) else json.loads(text)
            reason, message = str(fields.get("reason") or phrase), str(fields["message"])
            retry_after = retry_after or fields.get("details", {}).get("retryAfterSeconds")
        except (ValueError, KeyError, AttributeError):
            reason, message = phrase, text
        return cls(status, reason, message, _seconds(retry_after), request=request)

    def __str__(self) -> str:
        verdict = f"{self.status} {self.reason}".strip()
        message = "" if self.message == self.reason else self.message
        return one_line(": ".join(part for part in (self.request, verdict, message) if part))


class UnreachableError(Exception):
    """No usable answer came, so a write may or may not have been applied."""


class NotLeaderError(Exception):
    """A write was held back, unsent, because this process does not hold the Lease."""


def one_line(text: object) -> str:
    """Make text from a server, a plugin or a parser safe to print in the middle of a line."""
    line = " ".join("".join(char if char.isprintable() else " " for char in str(text)[: 4 * LONGEST_MESSAGE]).split())
    return line if len(line) <= LONGEST_MESSAGE else line[:LONGEST_MESSAGE] + "..."


def _seconds(value: object) -> float | None:
    try:
        seconds = float(str(value))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
