"""Labels, and the selectors that pick objects by them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from sys import intern
from typing import Annotated, Literal

from msgspec import Struct

from shim.model.memos import memo
from shim.model.wire import Mandatory, Wire

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

_SEARCHED = 8
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_WORD = r"[\w./-]"
_CLAUSE = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_WORD}*)|\s+(?P<verb>in|notin)\s*\((?P<values>[^()]*)\))?)\s*(?:,|$)"
)


class Labels(dict[str, str]):
    """Never changed, and shared between the objects that have the same ones.

    Not an `immutables.Map`: in its hash two equal values cancel out, and a Job's pods carry its name and UID twice.
    """

    __slots__ = ("_hash",)

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(pairs)
        self._hash = hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


def share_labels(labels: Mapping[str, str] | None) -> Labels:
    return _shared(tuple(labels.items()) if labels else ())


@memo(maxsize=2048)
def _shared(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return Labels(pairs)


def int64(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def _among(value: str | None, ordered: tuple[str, ...]) -> bool:
    return value is not None and ordered[bisect_right(ordered, value) - 1] == value


class Requirement(Struct, frozen=True, order=True, cache_hash=True, gc=False):
    key: str
    operator: str
    values: tuple[str, ...] = ()
    """Sorted."""

    def accepts(self, value: str | None) -> bool:
        """Test a label's value; None is an absent label. A requirement that makes no sense accepts nothing."""
        match self.operator:
            case "In":
                return value in self.values if len(self.values) < _SEARCHED else _among(value, self.values)
            case "NotIn":
                return bool(self.values) and not _among(value, self.values)
            case "Exists":
                return value is not None and not self.values
            case "DoesNotExist":
                return value is None and not self.values
            case "Gt" | "Lt" if len(self.values) == 1:
                number, bound = int64(value), int64(self.values[0])
                if number is not None and bound is not None:
                    return number > bound if self.operator == "Gt" else number < bound
        return False


class Selector(Struct, frozen=True, cache_hash=True, gc=False):
    """All of its requirements. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Selector":
        return cls(tuple(sorted(set(requirements))))

    @classmethod
    def exactly(cls, labels: Mapping[str, str] | None) -> "Selector":
        return cls.of(Requirement(key, "In", (value,)) for key, value in (labels or {}).items())

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - a generator doubles the cost of this hot loop
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    @property
    def size(self) -> int:
        """Its requirements and their values."""
        return sum([1 + len(each.values) for each in self.requirements])

    def __and__(self, other: "Selector") -> "Selector":
        return Selector.of(self.requirements + other.requirements) if self.requirements else other


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


class WireRequirement(Wire):
    key: Mandatory[str] = ""
    operator: Mandatory[Annotated[str, Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]] = ""
    values: list[str] | None = None


class WireSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[WireRequirement] | None = None


def read_requirements(wire: list[WireRequirement] | None) -> Selector:
    return Selector.of(_requirements(wire))


def _requirements(wire: list[WireRequirement] | None) -> list[Requirement]:
    return [Requirement(each.key, intern(each.operator), tuple(sorted(each.values or ()))) for each in wire or ()]


def read_selector(wire: WireSelector | None) -> Selector:
    """An absent selector selects nothing, an empty one everything."""
    if wire is None:
        return NOTHING
    exact = [Requirement(key, "In", (value,)) for key, value in (wire.match_labels or {}).items()]
    return Selector.of(exact + _requirements(wire.match_expressions)) if exact or wire.match_expressions else EVERYTHING


def parse_selector(text: str) -> Selector:
    """Read kubectl's `-l` syntax: `pool=batch,zone in (a,b),!spot`."""
    requirements, position = [], 0
    while text[position:].strip():
        clause = _CLAUSE.match(text, position)
        if not clause or any(len(value.split()) > 1 for value in (clause["values"] or "").split(",")):
            raise ValueError(f"{text!r} is not a label selector (examples: pool=batch, 'zone in (a,b)', '!spot')")
        position = clause.end()
        if clause["absent"]:
            requirements.append(Requirement(clause["absent"], "DoesNotExist"))
        elif clause["sign"]:
            operator = "NotIn" if clause["sign"] == "!=" else "In"
            requirements.append(Requirement(clause["key"], operator, (clause["value"],)))
        elif clause["verb"]:
            values = tuple(sorted(value.strip() for value in clause["values"].split(",")))
            requirements.append(Requirement(clause["key"], "In" if clause["verb"] == "in" else "NotIn", values))
        else:
            requirements.append(Requirement(clause["key"], "Exists"))
    return Selector.of(requirements)
