"""A start estimate as a sentence in a pod's message. A new leader and all views read it back from there."""

import re
from datetime import datetime
from typing import NamedTuple

from shim.model.pod import Pod
from shim.planner.reservations import RESERVED_NOTE
from shim.simulator.start_estimates import StartEstimate, clock_time

_STANDS_SECONDS = 300.0
_DRIFT_SECONDS = 600.0

_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
_PLACE = re.compile(r"number (\d{1,18})")
_NOTE = re.compile(
    rf" (?P<text>As of (?P<as_of>{_TIME}) it is number \d+ in its queue"
    rf"(?:, and will probably start by (?P<by>{_TIME})|(?P<unlimited>, and has no start time:[\w ,./-]{{,1200}}?))?\.)"
    rf"(?=(?: {re.escape(RESERVED_NOTE)})?\Z)"
)


class StartNote(NamedTuple):
    text: str
    as_of: float
    by: float | None
    unlimited: bool

    @classmethod
    def of(cls, estimate: StartEstimate, namespace: str, now: float) -> "StartNote":
        text = f"As of {clock_time(now)} it is {estimate.describe(namespace)}."
        return cls(text, now, estimate.at, bool(estimate.unlimited))

    @property
    def place(self) -> int:
        return int(_PLACE.findall(self.text)[0])

    def outdates(self, told: "StartNote") -> bool:
        """Not by its place, nor by drift that is small beside the wait. So a long wait costs a few writes."""
        if self.as_of < told.as_of + _STANDS_SECONDS:
            return False
        if self.by is None or told.by is None:
            return (self.by, self.unlimited) != (told.by, told.unlimited)
        left = min(self.by, told.by) - self.as_of
        return told.by < self.as_of or abs(self.by - told.by) > max(left / 2, _DRIFT_SECONDS)


def note_of(pod: Pod) -> StartNote | None:
    if not (found := pod.condition and _NOTE.search(pod.condition[1])):
        return None
    try:
        by = _seconds(found["by"]) if found["by"] else None
        return StartNote(found["text"], _seconds(found["as_of"]), by, bool(found["unlimited"]))
    except ValueError:  # whoever may write the status can write no date
        return None


def without_note(message: str) -> str:
    return _NOTE.sub("", message)


def with_note(message: str, note: StartNote | None) -> str:
    """Before the word on a reservation, which must come last."""
    message = without_note(message)
    cause = message.removesuffix(f" {RESERVED_NOTE}")
    return f"{cause.rstrip('.')}. {note.text}{message[len(cause) :]}" if note else message


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text.replace(" UTC", "Z")).timestamp()
