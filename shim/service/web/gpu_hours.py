"""The hours for which queues and users have held GPUs and other devices, as CSV and as counters."""

import csv
import io
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily

from shim.cache.state import State
from shim.cache.usage_history import WHOLE_QUEUE, UsageHistory
from shim.model.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(history: UsageHistory) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("queue", "user", "resource", "hours"))
    writer.writerows((*map(_as_text, names), round(hours, 4)) for *names, hours in history.hours())
    return text.getvalue().encode()


def _as_text(name: object) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    text = printable(str(name))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def queue_counters(history: UsageHistory) -> CounterMetricFamily:
    meaning = "Device-hours of a queue and all below it."
    family = CounterMetricFamily("shim_queue_gpu_hours", meaning, labels=["queue", "resource"])
    for queue, user, resource, hours in history.hours():
        if user == WHOLE_QUEUE:
            family.add_metric([queue, resource], hours)
    return family


class _UserCollector:
    def __init__(self, history: UsageHistory) -> None:
        self._history = history

    def collect(self) -> Iterator[CounterMetricFamily]:
        meaning = "Device-hours of a user in a leaf queue."
        family = CounterMetricFamily("shim_user_gpu_hours", meaning, labels=["queue", "user", "resource"])
        for queue, user, resource, hours in self._history.hours():
            if user != WHOLE_QUEUE:
                family.add_metric([queue, user, resource], hours)
        yield family


def user_metrics(state: State) -> bytes:
    return generate_latest(_UserCollector(state.history))
