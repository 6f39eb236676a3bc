"""Each queue's use and waits, one sample a minute for a day."""

from collections.abc import Iterable, Mapping
from math import nan

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from shim.model.quantity import CPU, MEMORY, PODS
from shim.queues.paths import ROOT
from shim.views.amounts import in_order, is_notable
from shim.views.summary import RUNNING, ClusterSummary

SAMPLE_SECONDS, MOST_SAMPLES = 60, 1440
MOST_QUEUES, _MOST_RESOURCES, _LONGEST_PATH = 256, 8, 1024

APPS, PLACED, WAITING, LONGEST_WAIT, BINDS, WAITED = "_apps", "_placed", "_waiting", "_longest", "_binds", "_waited"
"""The series other than use. No resource's name begins so. `WAITED` is the sum of the waits that `BINDS` ended."""

Lineage = tuple[str, ...]
Waits = Mapping[Lineage, tuple[int, float]]
"""By a leaf's lineage, how many pods were bound, and how long they had waited together."""
Sample = dict[str, dict[str, float]]
Series = NDArray[np.float32]
_NOTHING: Series = np.zeros(0, np.float32)


def plotted_resources(cluster: ClusterSummary) -> list[str]:
    """Only what nodes offer, or a tenant could make up series. Devices come first."""
    names = in_order(name for name in cluster.capacity if is_notable(name))[:_MOST_RESOURCES]
    return sorted(names, key=lambda name: (name in (CPU, MEMORY), "gpu" not in name))


def sample(cluster: ClusterSummary, waits: Waits, now: float) -> Sample:
    """By queue and series."""
    resources, apps, values = plotted_resources(cluster), cluster.state.quotas.apps, Sample()
    for path, summary in cluster.queues.items():
        counts = {APPS: summary.apps[RUNNING], PLACED: summary.allocated[PODS], WAITING: summary.waiting}
        use = {name: summary.allocated[name] for name in resources}
        values[path] = dict.fromkeys((LONGEST_WAIT, BINDS, WAITED), 0.0) | counts | use

    def rows(lineage: Lineage) -> Iterable[dict[str, float]]:
        return filter(None, map(values.get, lineage))

    oldest = dict[Lineage, float]()
    for key, entries in cluster.waiting_by_app.items():
        if not (app := apps[key]).rejection:
            oldest[app.queue.lineage] = min(oldest.get(app.queue.lineage, now), *(e.pod.created for e in entries))
    for lineage, created in oldest.items():
        for row in rows(lineage):
            row[LONGEST_WAIT] = max(row[LONGEST_WAIT], now - created)
    for lineage, (binds, seconds) in waits.items():
        for row in rows(lineage):
            row[BINDS] += binds
            row[WAITED] += seconds
    return values


class Timeline(Struct, frozen=True):
    times: tuple[float, ...] = ()
    series: Mapping[str, Mapping[str, Series]] = {}
    """By queue and name. Each ends at the last of the times, and may begin after the first."""
    last_seen: Mapping[str, float] = {}

    def extended(self, cluster: ClusterSummary, waits: Waits, now: float) -> "Timeline":
        values = sample(cluster, waits, now)
        last_seen = {**self.last_seen, **dict.fromkeys(values, now)}

        def claim(path: str) -> tuple[bool, float, bool, int, str]:
            """Queues that rules make can be many. They displace no configured queue, and none that is in use."""
            configured = path in cluster.queues and cluster.queues[path].queue.configured
            return not configured, -last_seen[path], path not in self.series, path.count("."), path

        paths = sorted((path for path in last_seen if len(path) <= _LONGEST_PATH), key=claim)[:MOST_QUEUES]
        names, series = values[ROOT], dict[str, dict[str, Series]]()
        for path in paths:
            past, row = self.series.get(path, {}), values.get(path, {})
            series[path] = {
                name: np.append(past.get(name, _NOTHING)[1 - MOST_SAMPLES :], np.float32(row.get(name, 0)))
                for name in names
            }
        return Timeline((*self.times[1 - MOST_SAMPLES :], now), series, {path: last_seen[path] for path in paths})

    def values(self, path: str, name: str) -> Series:
        """One for each of the times, and NaN where it was not kept."""
        known = self.series.get(path, {}).get(name, _NOTHING)
        return np.concatenate((np.full(len(self.times) - len(known), nan, np.float32), known))
