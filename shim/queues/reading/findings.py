"""Collects what is wrong with a file, so that its author learns all of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from shim.model.text import printable
from shim.model.yaml_tree import Document, Finding
from shim.queues.go_syntax import RegexBudget
from shim.queues.reading.document import Place
from shim.queues.spelling import likely_meant

MAX_FINDINGS = 100
_MAX_MESSAGE = 500


def quoted(text: str) -> str:
    shown = text[:80].replace("\xa0", "<no-break space>")
    return f"'{shown}'" if len(text) <= 80 else f"'{shown}…'"


def finding(line: int, message: str) -> Finding:
    return Finding(line, printable(message if len(message) <= _MAX_MESSAGE else message[:_MAX_MESSAGE] + "…"))


def repeated_keys(document: Document) -> list[Finding]:
    return [finding(line, f"key {quoted(key)} repeats line {first}") for key, first, line in document.repeats]


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sorted by line, without duplicates, and cut off after MAX_FINDINGS."""
    ordered = sorted(dict.fromkeys(findings), key=lambda found: found.line)
    if len(ordered) > MAX_FINDINGS:
        ordered[MAX_FINDINGS:] = [Finding(ordered[MAX_FINDINGS].line, "more from here on are left out")]
    return tuple(ordered)


@dataclass
class Findings:
    document: Document
    faults: list[Finding] = field(default_factory=list)
    slips: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    unread: dict[Place, str] = field(default_factory=dict)
    """Each place at or above a limit that cannot be read, with the first cause."""
    respelt: set[str] = field(default_factory=set)
    """Resources that the file also names in a way that YuniKorn does not know, such as `cpu`."""
    damaged: set[Place] = field(default_factory=set)
    """Values that broke the schema, and the objects that held them. Further findings there are dropped."""
    regexes: RegexBudget = field(default_factory=RegexBudget)

    def fault(self, place: Place, message: str) -> None:
        if place not in self.damaged:
            self.faults.append(finding(self.document.root.nearest(place).line, message))

    def slip(self, place: Place, message: str, *, holds: bool = False) -> None:
        """A limit or protection whose meaning is not plain. With `holds`, the pods that it concerns must wait."""
        if place in self.damaged:
            return
        self.slips.append(found := finding(self.document.root.nearest(place).line, message))
        for depth in range(len(place) + 1) if holds else ():
            self.unread.setdefault(place[:depth], f"the queue file has a mistake at {found}")

    def excess(self, place: Place, message: str) -> None:
        """The resource that ends the place is above a bound. YuniKorn takes the file if it sees two resources there."""
        (self.slip if place[-1] in self.respelt else self.fault)(place, message)

    def warn(self, place: Place, message: str) -> None:
        if place not in self.damaged:
            self.warnings.append(finding(self.document.root.nearest(place).line, message))

    def meant(self, word: str, known: Iterable[str]) -> str | None:
        """The known word that `word` misspells. The search is slow, so it is skipped after thousands of findings."""
        found = len(self.faults) + len(self.slips) + len(self.warnings)
        return likely_meant(word, known) if found <= 50 * MAX_FINDINGS else None
