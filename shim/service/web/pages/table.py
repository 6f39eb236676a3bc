"""Filtering, sorting and paging, the same for every table. A table only says what its fields are."""

import operator
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, NamedTuple, Self, TypeVar
from zlib import crc32

from shim.model.errors import UserError
from shim.model.selectors import Labels
from shim.model.text import natural_key, printable
from shim.service.web.yunikorn_records import Record

T = TypeVar("T")
Given = Mapping[str, str]
"""The parameters in the page's address."""

PAGE_SIZE = 50
LONGEST_TEXT = 4096
_LONGEST_ID, _MOST_TERMS = 400, 16
_OF_THE_VIEW = ("q", "sort", "page", "id", "hours", "show")
_TERM = re.compile(r'(?:(?P<key>[\w./:-]+)(?P<sign>!=|[<>=]=?))?(?:"(?P<quoted>[^"]*)"?|(?P<word>\S*))')
_COMPARISONS = {"=": operator.eq, "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge}


class GoneError(UserError):
    """The job, gang, queue or node whose page was asked for does not exist."""


def legible(text: str) -> str:
    """A direction mark in a name could turn the text around it backwards, and an annotation can fill screens."""
    return printable(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")


def identifier(name: str) -> str:
    """A name that fits in an address. A long one is told from its like by a checksum."""
    return printable(name if len(name) <= _LONGEST_ID else f"{name[:_LONGEST_ID]}…{crc32(ascii(name).encode()):08x}")


class Term(NamedTuple):
    """`key=value`, or with no key a word to look for."""

    key: str
    sign: str
    value: str


def terms_of(given: Given) -> list[Term]:
    typed = (each for each in _TERM.finditer(given.get("q", "")) if each[0])
    terms = [Term(each["key"] or "", each["sign"] or "", each["quoted"] or each["word"] or "") for each in typed]
    terms += [Term(key, "=", value) for key, value in given.items() if key not in _OF_THE_VIEW]
    if len(terms) > _MOST_TERMS:
        raise UserError(f"a filter can have {_MOST_TERMS} terms at most")
    return terms


@dataclass(frozen=True)
class Text(Generic[T]):
    read: Callable[[T], str]
    below: str = ""
    """If the text is a path, its separator. A path then matches all that lie below it."""
    searched: bool = True
    """Whether a bare word is looked for in it."""

    def test(self, term: Term) -> Callable[[T], bool]:
        holds, read = _equality(term), self.read
        wanted = term.value.lower()

        @cache
        def matches(text: str) -> bool:
            shown = legible(text).lower()
            return holds == (shown == wanted or bool(self.below and shown.startswith(wanted + self.below)))

        return lambda item: matches(read(item))


@dataclass(frozen=True)
class Number(Generic[T]):
    read: Callable[[T], float | None]
    parse: Callable[[str], float] = float

    def test(self, term: Term) -> Callable[[T], bool]:
        try:
            bound, compare, read = self.parse(term.value), _COMPARISONS[term.sign], self.read
        except ValueError as error:
            raise UserError(f"{''.join(term)}: {'write a number' if self.parse is float else error}") from None
        return lambda item: (value := read(item)) is not None and compare(value, bound)


@dataclass(frozen=True)
class Among(Generic[T]):
    """A field with several values, such as the nodes of a job. It filters, and does not sort."""

    holding: Callable[[str], Callable[[T], bool]]

    def test(self, term: Term) -> Callable[[T], bool]:
        holds, has = _equality(term), self.holding(term.value)
        return lambda item: holds == has(item)


def _same(_: object) -> int:
    return 0


@dataclass(frozen=True)
class Table(Generic[T]):
    fields: Mapping[str, Text[T] | Number[T] | Among[T]]
    name: Callable[[T], str]
    """It orders the rows that are otherwise equal."""
    describe: Callable[[T], Record]
    order: Callable[[T], Any] = _same
    """Unless another is asked for."""
    labels: Callable[[T], Labels] | None = None
    facet: str = ""
    """A field of few values, which are counted."""
    size: int = PAGE_SIZE

    @property
    def names(self) -> list[str]:
        """What it can be filtered by."""
        return [*self.fields, *["LABEL"] * bool(self.labels)]

    def by_name(self) -> Self:
        return replace(self, order=_same)

    def view(self, items: Iterable[T], given: Given) -> Record:
        terms, facet = terms_of(given), self.fields.get(self.facet)
        found = self.matching(items, [term for term in terms if not (facet and term.key == self.facet)])
        counts = Counter(map(facet.read, found)) if isinstance(facet, Text) else Counter()
        found = self.matching(found, [term for term in terms if facet and term.key == self.facet])
        values = [[value, count] for value, count in sorted(counts.most_common(12)) if value]
        return self.page(found, given) | {"facet": self.facet, "values": values}

    def matching(self, items: Iterable[T], terms: Iterable[Term]) -> list[T]:
        for term in terms:
            items = filter(self._test(term), items)
        return list(items)

    def page(self, found: Sequence[T], given: Given) -> Record:
        """A page past the end is the last one, because lists shrink while they are read."""
        asked, pages = given.get("page") or "1", max(-(-len(found) // self.size), 1)
        if not (asked.isascii() and asked.isdigit() and len(asked) < 10):
            raise UserError("the page must be a whole number")
        page = min(max(int(asked), 1), pages)
        start = (page - 1) * self.size
        return {
            "total": len(found),
            "page": page,
            "pages": pages,
            "first": start + 1,
            "items": list(map(self.describe, self._slice(found, self._ranks(found, given.get("sort", "")), start))),
            "fields": self.names,
        }

    def _ranks(self, found: Sequence[T], sort: str) -> list[int]:
        """Equal values share a rank. Empty ones come last, whichever the direction."""
        by = self.fields.get(sort.removeprefix("-"))
        if sort and not isinstance(by, Text | Number):
            sortable = (name for name, each in self.fields.items() if not isinstance(each, Among))
            raise UserError(f"this table cannot be sorted by {sort}, only by {', '.join(sortable)}")
        values: list[Any] = list(map(by.read if isinstance(by, Text | Number) else self.order, found))
        distinct = sorted(set(values) - {None, ""}, key=natural_key if isinstance(by, Text) else None)
        ranks = {value: rank for rank, value in enumerate(distinct[::-1] if sort.startswith("-") else distinct)}
        return [ranks.get(value, len(ranks)) for value in values]

    def _slice(self, found: Sequence[T], ranks: list[int], start: int) -> list[T]:
        """Names are slow to compare, so only the rows whose rank reaches this page are put in order."""
        ordered = sorted(ranks)
        if not (on_page := ordered[start : start + self.size]):
            return []
        first, last = on_page[0], on_page[-1]
        near = [(rank, item) for rank, item in zip(ranks, found, strict=True) if first <= rank <= last]
        near.sort(key=lambda pair: (pair[0], natural_key(self.name(pair[1]))))
        return [item for _, item in near[start - bisect_left(ordered, first) :][: self.size]]

    def _test(self, term: Term) -> Callable[[T], bool]:
        if not term.key:
            return self._word_test(term.value.lower())
        if term.key in self.fields:
            return self.fields[term.key].test(term)
        if not self.labels:
            raise UserError(f"this table has no field {term.key}, only {', '.join(self.fields)}")
        holds, key, labels_of = _equality(term), term.key.removeprefix("label:"), self.labels

        @cache
        def matches(labels: Labels) -> bool:
            """A label may be written without its prefix."""
            values = [labels[key]] if key in labels else [it for name, it in labels.items() if name.endswith(f"/{key}")]
            return holds == (term.value in values)

        return lambda item: matches(labels_of(item))

    def _word_test(self, word: str) -> Callable[[T], bool]:
        readers = [self.name, *(each.read for each in self.fields.values() if isinstance(each, Text) and each.searched)]
        return lambda item: word in "\n".join([read(item) for read in readers]).lower()


def _equality(term: Term) -> bool:
    if term.sign[0] in "<>":
        raise UserError(f"{''.join(term)}: {term.key} is text, so write = or !=")
    return term.sign != "!="
