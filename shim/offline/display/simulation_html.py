"""A simulation as one HTML page, with plots. It has no script and fetches nothing."""

import math
from collections.abc import Callable, Sequence
from html import escape

from shim.model.durations import approximate_duration
from shim.model.text import printable
from shim.offline.simulation.jobs import Simulation
from shim.offline.simulation.report import Table, letter, tables, unit_of
from shim.offline.simulation.statistics import series

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>shim simulate</title>
<style>
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 60rem; margin: 1rem auto; padding: 0 1rem; overflow-wrap: anywhere }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #8884 }
tr > :first-child { text-align: left; white-space: normal; min-width: 7rem }
svg { width: 100%; min-width: 34rem; font-size: 13px; fill: currentColor }
line { stroke: #8884 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 }
.A { color: #2a7fd4 } .B { color: #d9730d; stroke-dasharray: 5 2 }
</style>
<h1>shim simulate</h1>
"""
_WIDTH, _HEIGHT, _LEFT, _TOP, _TICKS = 840, 180, 60, 10, 4

Line = tuple[list[float], list[float]]
"""The edges of the steps, and each step's value."""


def simulation_page(simulations: Sequence[Simulation]) -> str:
    legend = (f'<p class="{letter(n)}">{letter(n)}: {_text(each.title)}</p>' for n, each in enumerate(simulations))
    (overall, *others), all_series = map(_table, tables(simulations)), list(map(series, simulations))
    used, waiting = (
        [(each.edges, each.occupancy) for each in all_series],
        [(each.edges, each.waiting) for each in all_series],
    )
    plots = (
        _plot(f"{unit_of(simulations[0])}s in use", used, "{:.0%}".format),
        _plot("Jobs waiting", waiting, "{:,g}".format),
    )
    return _HEAD + "\n".join((*legend, overall, *plots, *others)) + "\n"


def _table(table: Table) -> str:
    rows = (("th", table.header), *(("td", row) for row in table.rows))
    body = "\n".join("<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>" for tag, row in rows)
    return f"<h2>{_text(table.title)}</h2>\n<section><table>\n{body}\n</table></section>"


def _plot(title: str, lines: list[Line], label: Callable[[float], str]) -> str:
    first, last = min(edges[0] for edges, _ in lines), max(edges[-1] for edges, _ in lines)
    top = _TICKS * _round_step(max(max(values) for _, values in lines) / _TICKS)

    def x(time: float) -> str:
        return f"{_LEFT + (time - first) / (last - first) * _WIDTH:.1f}"

    def y(value: float) -> str:
        return f"{_TOP + (1 - value / top) * _HEIGHT:.1f}"

    marks = []
    for part in (tick / _TICKS for tick in range(_TICKS + 1)):
        level, time = y(part * top), first + part * (last - first)
        marks += [
            f'<line x1="{x(first)}" x2="{x(last)}" y1="{level}" y2="{level}"/>',
            f'<text x="{_LEFT - 6}" y="{level}" dy="4" text-anchor="end">{label(part * top)}</text>',
            f'<text x="{x(time)}" y="{y(0)}" dy="18" text-anchor="middle">{approximate_duration(time - first)}</text>',
        ]
    for number, (edges, values) in enumerate(lines):
        points = " ".join(f"{x(edges[step + side])},{y(each)}" for step, each in enumerate(values) for side in (0, 1))
        marks.append(f'<polyline class="{letter(number)}" points="{points}"/>')
    box = f"0 0 {_WIDTH + 2 * _LEFT} {_HEIGHT + 4 * _TOP}"
    svg = f'<svg viewBox="{box}" role="img" aria-label="{title}">{"".join(marks)}</svg>'
    return f"<h2>{title}</h2>\n<section>{svg}</section>"


def _round_step(least: float) -> float:
    """The next of 1, 2, 2.5 and 5, times a power of ten."""
    power: float = 10.0 ** math.floor(math.log10(least := round(least, 6) or 0.25))
    return next(each * power for each in (1, 2, 2.5, 5, 10) if each * power >= least)


def _text(text: str) -> str:
    return escape(printable(text))
