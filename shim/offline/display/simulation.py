"""A simulation's tables in the terminal."""

from collections.abc import Sequence

from shim.offline.display.page import Page
from shim.offline.simulation.jobs import Simulation
from shim.offline.simulation.report import letter, tables


def show_simulations(simulations: Sequence[Simulation]) -> Page:
    page = Page()
    for number, simulation in enumerate(simulations):
        page.line(f"{letter(number)}: " if simulations[1:] else "Queues: ", simulation.title)
    for title, header, rows in tables(simulations):
        page.heading(title)
        page.table(rows, header if any(header) else (), numeric=range(1, len(header)))
    return page
