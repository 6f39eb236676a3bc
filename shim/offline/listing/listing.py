"""What the three lists have in common. Each makes records for JSON, and its columns read those."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shim.model.errors import UserError
from shim.model.selectors import EVERYTHING, Selector
from shim.model.text import printable
from shim.offline.question import Scope
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.queues.spelling import likely_meant

NOTHING, UNKNOWN = "-", "?"


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...] = ()
    must_exist: bool = True
    """A watch waits for a name to appear."""
    namespace: str = ""
    """Empty for all."""
    labels: Selector = EVERYTHING
    queue: str = ""
    user: str = ""
    states: tuple[str, ...] = ()

    def refuse(self, noun: str, name: str, known: Iterable[str], all_seen: bool) -> None:
        if self.must_exist:
            hint = f"; did you mean {meant}?" if (meant := likely_meant(name, known)) else ""
            raise UserError(printable(f"there is no {noun} {name}{'' if all_seen else ' that you can see'}{hint}"))


class Column(NamedTuple):
    title: str
    value: Callable[[Json], float | str | None]
    """What it sorts by."""
    cell: Callable[[Json], str] | None = None
    """By default, the value."""
    wide: bool = False


@dataclass(frozen=True)
class Listing:
    noun: str
    scope: Scope
    records: Callable[[Scenario, Selection], list[Json]]
    """In their default order."""
    columns: Callable[[Selection, float], list[Column]]
    """At that time."""
    consequences: Callable[[Scenario], Mapping[str, str]]
    """By kind, what it would mean for this list if the kind could not be read."""
    lines: Callable[[Json, bool], list[Json]] = lambda record, _wide: [record]
    """What the columns read, for each line of a record."""


def at_least(text: str) -> str:
    """A total over the pods that could be read."""
    return f"{text}+"
