"""Prints a list once, or each time only the records that have changed. Nothing that is printed is markup."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from rich.cells import cell_len

from shim.model.text import printable
from shim.offline.listing import unseen
from shim.offline.listing.listing import NOTHING, UNKNOWN, Column, Listing, Selection
from shim.offline.listing.sorting import sort_records
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario

GONE = "Gone"
_GAP = "   "
_WIDEST = 100
"""A longer cell pushes only its own row aside. A tenant can write an id of any length."""
_PLAIN_KEY = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][\w./-]*", re.ASCII)


class Output(NamedTuple):
    text: str
    notes: list[str]
    """For standard error."""


@dataclass
class Printer:
    listing: Listing
    wanted: Selection
    form: str = "text"
    order: str = ""
    headers: bool = True
    watching: bool = False
    _shown: dict[tuple[str, str], Json] | None = None
    _said: set[str] = field(default_factory=set)
    _widths: list[int] = field(default_factory=list)

    def show(self, scenario: Scenario) -> Output:
        listing, inventory, first = self.listing, scenario.inventory, self._shown is None
        columns = listing.columns(self.wanted, inventory.taken)
        records = sort_records(listing.records(scenario, self.wanted), self.order, listing, columns)
        missing = unseen.gaps(scenario, listing.consequences(scenario)) if inventory.missing else []
        warnings = [*unseen.in_words(missing), *unseen.other_warnings(inventory.warnings, inventory.missing)]
        notes = [f"warning: {each}" for each in warnings if each not in self._said]
        self._said.update(warnings)
        columns = [each for each in columns if self.form == "wide" or not each.wide]
        records = self._changed(records, columns)
        if self.form in ("json", "yaml"):
            answer = {listing.noun: records, "missing": msgspec.to_builtins(missing), "warnings": warnings}
            return Output(self._document(answer) if records or first else "", notes)
        if first and not records:
            where = f" in namespace {self.wanted.namespace}" if self.wanted.namespace else ""
            notes.append(f"No {listing.noun} found{where}.")
        if self.form == "name":
            return Output("".join(f"{printable(record['name'])}\n" for record in records), notes)
        return Output(self._table([row for record in records for row in self._rows(record, columns)], columns), notes)

    def _changed(self, records: list[Json], columns: list[Column]) -> list[Json]:
        before, self._shown = self._shown, {(each.get("namespace", ""), each["name"]): each for each in records}
        if before is None:
            return records

        def differs(old: Json | None, new: Json) -> bool:
            if old is None or old == new:
                return old is None
            return self.form in ("json", "yaml") or self._rows(old, columns) != self._rows(new, columns)

        changed = [record for key, record in self._shown.items() if differs(before.get(key), record)]
        return changed + [record | {"state": GONE} for key, record in before.items() if key not in self._shown]

    def _rows(self, record: Json, columns: list[Column]) -> list[list[str]]:
        return [[_cell(each, line) for each in columns] for line in self.listing.lines(record, self.form == "wide")]

    def _table(self, rows: list[list[str]], columns: list[Column]) -> str:
        """A column never shrinks, so that a watch's later rows stay under the header."""
        if not rows:
            return ""
        if self.headers and not self._widths:
            rows.insert(0, [each.title for each in columns])
        widths = [min(max(map(_width, cells)), _WIDEST) for cells in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        padded = ([c + " " * (width - _width(c)) for c, width in zip(row, self._widths, strict=True)] for row in rows)
        return "".join([_GAP.join(row).rstrip() + "\n" for row in padded])

    def _document(self, answer: Json) -> str:
        if self.form == "yaml":
            return "---\n" * self.watching + _yaml(answer, "")
        text = json.dumps(answer)  # in ASCII, so without any character that a terminal would obey
        return f"{text if self.watching else msgspec.json.format(text)}\n"


def _cell(column: Column, line: Json) -> str:
    value = column.cell(line) if column.cell else column.value(line)
    return UNKNOWN if value is None else printable(str(value)) or NOTHING


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _yaml(mapping: Json, indent: str) -> str:
    """PyYAML takes several seconds for ten thousand records. A value in JSON's syntax is YAML too."""
    lines, deeper = [], f"{indent}  "
    for key, value in mapping.items():
        if isinstance(value, (str, int)):
            lines.append(_line(indent, key, value))
        elif value and isinstance(value, dict):
            lines.append(f"{indent}{_key(key)}:\n{_yaml(value, deeper)}")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            lines += f"{indent}{_key(key)}:\n", *(f"{indent}- {_yaml(item, deeper).lstrip()}" for item in value)
        else:
            lines.append(f"{indent}{_key(key)}: {_flow(value)}\n")
    return "".join(lines)


@lru_cache(maxsize=1024, typed=True)
def _line(indent: str, key: str, value: str | int) -> str:
    """Most are the same in every record."""
    return f"{indent}{_key(key)}: {_flow(value)}\n"


@lru_cache(maxsize=1024)
def _key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else _flow(key)


def _flow(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return text if text.isascii() and text.isprintable() else re.sub(r"[^ -~]", lambda c: ascii(c[0])[1:-1], text)
