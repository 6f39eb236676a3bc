"""Lines and tables that fit the terminal. Whatever is put on a page is text: never markup or an escape sequence."""

from collections.abc import Iterable, Sequence
from typing import Literal

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from shim.model.text import printable

GOOD, BAD, NOTE, DIM, STRONG = "green", "red", "yellow", "dim", "bold"

Cell = str | Text

_NARROWEST, _WIDEST = 40, 140


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def joined(*parts: Cell) -> Text:
    return Text.assemble(*(styled(part) if isinstance(part, str) else part for part in parts))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    shown = names if len(names) <= most + 1 else names[:most]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else "")


def short_names(nodes: Iterable[str]) -> dict[str, str]:
    """For tables: without the domain, where all nodes have the same one, as on most clouds."""
    parts = {node: node.partition(".") for node in nodes}
    alike = len({domain for _, _, domain in parts.values()}) == 1
    return {node: host if alike and not host.isdigit() else node for node, (host, _, _) in parts.items()}


class Page:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._console.width = self.width = min(max(self._console.width, _NARROWEST), _WIDEST)
        self._blocks: list[RenderableType] = []

    def gap(self) -> None:
        if self._blocks:
            self._blocks.append(Text())

    def heading(self, title: str, *remarks: Cell) -> None:
        self.gap()
        self.line(styled(title, STRONG), *remarks)

    def line(self, *parts: Cell, indent: int = 0) -> None:
        self._blocks.append(Padding(joined(*parts), (0, 0, 0, indent)))

    def verbatim(self, text: str) -> None:
        """Never broken over lines, so that it can be copied."""
        self._blocks.append(styled(text))

    def table(self, rows: Iterable[Sequence[Cell]], header: Sequence[str] = (), numeric: Iterable[int] = ()) -> None:
        """`numeric` names the columns that are set to the right."""
        cells, numeric = [[joined(cell) for cell in row] for row in rows], set(numeric)
        table = Table(box=None, show_header=bool(header), header_style=DIM, padding=(0, 0, 0, 2))
        for column in range(len(cells[0]) if cells else 0):
            justify: Literal["left", "right"] = "right" if column in numeric else "left"
            table.add_column(styled(header[column] if header else ""), justify=justify, overflow="fold")
        for row in cells:
            table.add_row(*row)
        self._blocks.append(table)

    def text(self) -> str:
        with self._console.capture() as capture:
            for block in self._blocks:
                self._console.print(block, crop=False, soft_wrap=isinstance(block, Text))
        return "".join(line.rstrip() + "\n" for line in capture.get().splitlines())
