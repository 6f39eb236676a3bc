"""What `shim simulate` reports: tables of text for the terminal and the page alike, and JSON."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from shim.model.durations import approximate_duration
from shim.model.quantity import CPU
from shim.offline.reading.shapes import Json
from shim.offline.simulation.jobs import Job, Simulation
from shim.offline.simulation.statistics import Figures, Summary, summarize

F = TypeVar("F", bound=Figures)
_MOST_REASONS = 5


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """The first column names the row, and the others are figures."""


def letter(number: int) -> str:
    """What stands for a queue file in a comparison."""
    return chr(ord("A") + number)


def unit_of(simulation: Simulation) -> str:
    return "CPU" if simulation.resource == CPU else "GPU"


def tables(simulations: Sequence[Simulation]) -> Iterator[Table]:
    summaries, unit = [summarize(each) for each in simulations], unit_of(simulations[0])
    letters = [letter(number) for number in range(len(summaries))] if summaries[1:] else [""]
    overall: dict[str, Callable[[Summary], str]] = {
        "Jobs": lambda each: f"{each.all.jobs:,}",
        "Never started": lambda each: f"{each.all.never_started:,}",
        "Mean wait": lambda each: _time(each.all.mean_wait),
        "95% wait at most": lambda each: _time(each.all.p95_wait),
        "Longest wait": lambda each: _time(each.all.longest_wait),
        "Mean slowdown": lambda each: _figure(each.all.mean_slowdown),
        "Until the last event": lambda each: _time(each.seconds),
        "Occupancy": lambda each: f"{each.occupancy:.1%}",
        f"{unit}-hours": lambda each: _figure(each.all.hours),
        "Pods evicted": lambda each: f"{each.all.evictions:,}",
        f"{unit}-hours lost to eviction": lambda each: _figure(each.all.hours_lost),
    }
    yield Table("All jobs", ["", *letters], [[name, *map(cell, summaries)] for name, cell in overall.items()])

    def side_by_side(title: str, key: str, parts: Sequence[Mapping[str, F]], **columns: Callable[[F], str]) -> Table:
        header = [f"{name} {each}".strip() for name in columns for each in letters]
        rows = [
            [row or "(none)", *(cell(each[row]) if row in each else "-" for cell in columns.values() for each in parts)]
            for row in dict.fromkeys(row for each in parts for row in each)
        ]
        return Table(title, [key, *header], rows)

    waits: dict[str, Callable[[Figures], str]] = {
        "Jobs": lambda each: f"{each.jobs:,}",
        "Mean": lambda each: _time(each.mean_wait),
        "95%": lambda each: _time(each.p95_wait),
        "Slowdown": lambda each: _figure(each.mean_slowdown),
    }
    queues = [each.by_queue for each in summaries]
    yield side_by_side("Waits by queue", "Queue", queues, **waits)
    yield side_by_side("Waits by size", f"{unit}s", [each.by_size for each in summaries], **waits)
    yield side_by_side(
        f"{unit}-hours by queue",
        "Queue",
        queues,
        Hours=lambda each: _figure(each.hours),
        Got=lambda each: f"{each.share_of_hours:.1%}",
        Share=lambda each: f"{each.fair_share:.1%}",
        Lost=lambda each: _figure(each.hours_lost),
    )
    for simulation, name in zip(simulations, letters, strict=True):
        if reasons := Counter(job.reason for job in simulation.jobs if job.reason).most_common(_MOST_REASONS):
            yield Table(f"Left waiting {name}".strip(), ["Why", "Jobs"], [[why, f"{n:,}"] for why, n in reasons])


def as_json(simulations: Sequence[Simulation]) -> Json:
    first, *others = (
        {"queuesFrom": each.title, "summary": msgspec.to_builtins(summarize(each)), "jobs": list(map(_job, each.jobs))}
        for each in simulations
    )
    return first | {"others": others}


def _job(job: Job) -> Json:
    times = {"submit": job.submit, "start": job.start, "end": job.end}
    exact = {key: None if time is None else round(time, 3 if time % 1 else None) for key, time in times.items()}
    evictions = sum(run.evicted for run in job.runs)
    return {"job": job.name, "queue": job.queue, **exact, "evictions": evictions, "reason": job.reason or None}


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else approximate_duration(seconds)


def _figure(number: float | None) -> str:
    return "-" if number is None else f"{number:,.{0 if number >= 100 else 1}f}"
