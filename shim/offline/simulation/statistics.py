"""The figures of a simulation. Times are seconds, and hours are CPU-hours or GPU-hours."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from shim.model.grouping import grouped
from shim.offline.simulation.jobs import Job, Simulation

_SHORTEST_RUN = 10.0
"""The usual bound on a slowdown's divisor, without which jobs of a second would decide its mean."""
_POINTS = 240


class Figures(Struct, rename="camel"):
    """Of some jobs. Waits are of those that started, and the slowdown of those that ended."""

    jobs: int
    never_started: int
    mean_wait: float | None
    p95_wait: float | None
    longest_wait: float | None
    mean_slowdown: float | None
    hours: float
    hours_lost: float
    """In runs that an eviction cut short."""
    evictions: int


class QueueFigures(Figures):
    share_of_hours: float
    fair_share: float
    """Its part of the guarantees of the queues that have jobs, or an equal part if none has one."""


class Summary(Struct, rename="camel"):
    resource: str
    seconds: float
    """From the first submission to the last event."""
    occupancy: float
    all: Figures
    by_queue: dict[str, QueueFigures]
    by_size: dict[str, Figures]


class Series(Struct):
    """Means over equal steps of time."""

    edges: list[float]
    occupancy: list[float]
    waiting: list[float]


def summarize(simulation: Simulation) -> Summary:
    jobs, (first, last) = simulation.jobs, _span(simulation)

    def figures(some: list[Job]) -> Figures:
        waits = [job.start - job.submit for job in some if job.start is not None]
        runs = [run for job in some for run in job.runs]
        hours = [
            simulation.size_of(run) * (min(run.end - simulation.origin, last) - (run.start - simulation.origin)) / 3600
            for run in runs
        ]
        return Figures(
            len(some),
            len(some) - len(waits),
            _of(fmean, waits),
            _of(lambda each: float(np.percentile(each, 95, method="higher")), waits),
            _of(max, waits),
            _of(fmean, [_slowdown(job, job.end) for job in some if job.end is not None]),
            round(sum(hours), 3),
            round(sum(each for each, run in zip(hours, runs, strict=True) if run.evicted), 3),
            sum(run.evicted for run in runs),
        )

    total = figures(jobs)
    queues = {path: figures(some) for path, some in sorted(grouped((job.queue, job) for job in jobs).items())}
    weights = {path: simulation.guarantees.get(path, 0) for path in queues}
    weights = weights if any(weights.values()) else dict.fromkeys(queues, 1)
    by_queue = {
        path: QueueFigures(
            **asdict(each),
            share_of_hours=_part(each.hours, total.hours),
            fair_share=_part(weights[path], sum(weights.values())),
        )
        for path, each in queues.items()
    }
    classes = sorted(grouped((int(job.size).bit_length(), job) for job in jobs).items())
    by_size = {_size_class(bits): figures(some) for bits, some in classes}
    occupancy = _part(total.hours * 3600, simulation.capacity * (last - first))
    return Summary(simulation.resource, last - first, occupancy, total, by_queue, by_size)


def series(simulation: Simulation) -> Series:
    first, last = _span(simulation)
    edges, origin = np.linspace(first, max(last, first + 1), _POINTS + 1), simulation.origin

    def means(intervals: Iterable[tuple[float, float, float]]) -> list[float]:
        """Of the total weight of the intervals that are open."""
        start, end, weight = np.array(list(intervals), float).reshape(-1, 3).T
        totals = [float(weight @ (np.minimum(end, edge) - np.minimum(start, edge))) for edge in edges]
        return [float(each) for each in np.diff(totals) / np.diff(edges)]

    runs = (run for job in simulation.jobs for run in job.runs)
    share = 1 / (simulation.capacity or math.inf)
    return Series(
        edges.tolist(),
        means((run.start - origin, run.end - origin, simulation.size_of(run) * share) for run in runs),
        means((job.submit, math.inf if job.start is None else job.start, 1) for job in simulation.jobs),
    )


def _span(simulation: Simulation) -> tuple[float, float]:
    submits = [job.submit for job in simulation.jobs]
    times = (time - simulation.origin for job in simulation.jobs for run in job.runs for time in (run.start, run.end))
    return min(submits, default=0), max((*submits, *filter(math.isfinite, times)), default=0)


def _slowdown(job: Job, end: float) -> float:
    duration = max(run.end - run.start for run in job.runs if not run.evicted)
    return max((end - job.submit) / max(duration, _SHORTEST_RUN), 1.0)


def _size_class(bits: int) -> str:
    return ("under 1", "1")[bits] if bits < 2 else f"{2 ** (bits - 1)} to {2**bits - 1}"


def _of(statistic: Callable[[list[float]], float], values: list[float]) -> float | None:
    return round(statistic(values), 3) if values else None


def _part(some: float, whole: float) -> float:
    return round(some / whole, 4) if whole else 0.0
