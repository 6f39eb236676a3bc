"""Collects what is wrong with a file, so that its author learns all of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

from shim.model.text import printable
from shim.queues.reading.document import Document, Finding, Place

MAX_FINDINGS = 100
_MAX_MESSAGE = 500


def quoted(text: str) -> str:
    shown = text[:80].replace("\xa0", "<no-break space>")
    return f"'{shown}'" if len(text) <= 80 else f"'{shown}…'"


def finding(line: int, message: str) -> Finding:
    return Finding(line, printable(message if len(message) <= _MAX_MESSAGE else message[:_MAX_MESSAGE] + "…"))


def repeated_keys(document: Document) -> list[Finding]:
    return [finding(line, f"key {quoted(key)} repeats line {first}") for key, first, line in document.repeats]


def likely_meant(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    matches = get_close_matches(word[:100].lower(), spellings, n=1, cutoff=0.8)
    return spellings[matches[0]] if matches else None


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By line, each once, and no more than anyone would read."""
    ordered = sorted(dict.fromkeys(findings), key=lambda found: found.line)
    if len(ordered) > MAX_FINDINGS:
        ordered[MAX_FINDINGS:] = [Finding(ordered[MAX_FINDINGS].line, "more from here on are left out")]
    return tuple(ordered)


@dataclass
class Findings:
    document: Document
    faults: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    damaged: set[Place] = field(default_factory=set)
    """Values that broke the schema, and the objects that held them. A further fault there would only be an echo."""

    def fault(self, place: Place, message: str) -> None:
        if place not in self.damaged:
            self.faults.append(finding(self.document.root.nearest(place).line, message))

    def warn(self, place: Place, message: str) -> None:
        if place not in self.damaged:
            self.warnings.append(finding(self.document.root.nearest(place).line, message))

    def suggest(self, word: str, known: Iterable[str], otherwise: str) -> str:
        """The fix for an unknown word. The search is slow, so it stops once nobody would see its result."""
        meant = likely_meant(word, known) if len(self.faults) + len(self.warnings) <= 2 * MAX_FINDINGS else None
        return f"did you mean {meant}?" if meant else otherwise
