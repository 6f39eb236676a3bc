"""A queue's history, thinned for plotting. The last point is the present."""

import numpy as np
from numpy.typing import NDArray

from shim.model.errors import UserError
from shim.model.quantity import CPU, is_bytes
from shim.service.web.history import timeline
from shim.service.web.pages.summary import DashboardSummary
from shim.service.web.pages.table import Given
from shim.service.web.yunikorn_records import Record
from shim.views.summary import QueueSummary

HOURS = ("1", "6", "24")
_MOST_POINTS, _MOST_LAYERS = 120, 5

Points = NDArray[np.float64]


class _Window:
    def __init__(self, cluster: DashboardSummary, hours: int) -> None:
        self._cluster, times = cluster, np.array(cluster.timeline.times)
        first = int(np.searchsorted(times, cluster.now - 3600 * hours))
        self.step = max(-(-(len(times) - first) // _MOST_POINTS), 1)
        self._starts = np.arange(first, len(times), self.step)
        self._sizes = np.diff(self._starts, append=len(times))
        self.times = [*times[self._starts + self._sizes - 1].tolist(), cluster.now]

    def reduced(self, how: np.ufunc, path: str, name: str) -> Points:
        past = how.reduceat(self._cluster.timeline.values(path, name).astype(np.float64), self._starts)
        return np.append(past, self._cluster.present[path][name])

    def mean(self, path: str, name: str) -> Points:
        means: Points = self.reduced(np.add, path, name) / np.append(self._sizes, 1)
        return means


def plots(cluster: DashboardSummary, summary: QueueSummary, given: Given) -> Record:
    if (hours := given.get("hours") or HOURS[1]) not in HOURS:
        raise UserError(f"hours must be one of {', '.join(HOURS)}")
    window, path, resources = _Window(cluster, int(hours)), summary.queue.path, timeline.plotted_resources(cluster)
    children = [child.queue.path for child in summary.children]
    busiest = sorted(children, key=lambda child: -sum(np.nansum(window.mean(child, name)) for name in resources[:1]))
    layers, ceiling = sorted(busiest[:_MOST_LAYERS]), cluster.ceilings_of(summary.queue)

    def use(name: str) -> Record:
        return {
            "resource": name,
            "unit": "cpu" if name == CPU else "bytes" if is_bytes(name) else "count",
            "total": _listed(window.mean(path, name)),
            "layers": [_listed(window.mean(layer, name)) for layer in layers],
            "max": ceiling[name].size,
            "guaranteed": summary.queue.guaranteed.get(name),
        }

    binds = window.reduced(np.add, path, timeline.BINDS)
    return {
        "hours": hours,
        "times": window.times,
        "step": window.step * timeline.SAMPLE_SECONDS,
        "layers": layers,
        "others": len(children) - len(layers),
        "use": list(map(use, resources)),
        "waiting": _listed(window.reduced(np.fmax, path, timeline.WAITING)),
        "longest": _listed(window.reduced(np.fmax, path, timeline.LONGEST_WAIT)),
        "waited": _listed(window.reduced(np.add, path, timeline.WAITED) / np.where(binds > 0, binds, np.nan)),
    }


def _listed(points: Points) -> tuple[float, ...]:
    """NaN is encoded as null."""
    return tuple(points.round(1).tolist())
