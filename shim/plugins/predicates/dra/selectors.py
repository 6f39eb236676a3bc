"""Device selectors: which attributes one reads, what it may cost, and its verdicts, kept for like devices."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from shim.model.memos import memo
from shim.plugins.predicates.dra.slices import Device, Traits

if TYPE_CHECKING:
    from shim.plugins.predicates.dra.cel import Meter

Reads = frozenset[str] | None
"""The names, without their domains, of the attributes whose values matter. None is all."""

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|([bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|[bB]?(?:"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"""|\d*\.?\d+(?:[eE][+-]\d+)?\w*|\w+|[=!<>]=|&&|\|\||.)""",
    re.DOTALL,
)
_LITERAL = re.compile(r"""(["'])[\w./-]*\1""")
_LOOPS = {"all", "exists", "exists_one", "existsOne", "filter", "map", "sortBy"}
_LOOPS |= {"transformList", "transformMap", "transformMapEntry"}
_LONGEST = 10 * 1024
_MOST_PASSES = 10_000
"""The library's own limit, for all loops together."""
_LONGEST_VALUE, _MOST_ATTRIBUTES, _LARGEST_TEXT = 64, 32, 10_000_000
"""The API server's limits. The last follows from the cost that it allows a selector."""
_VERDICTS_KEPT = 1024


class SelectorError(Exception):
    """No device can be chosen for the pod. The message says why."""


class Selector:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(filter(None, _TOKEN.findall(text))) if len(text) <= _LONGEST else []
        self.reads = _reads(self._tokens)
        self.cost = _cost(self._tokens, self.reads)
        self._evaluate: Callable[[Device, Meter], bool] | None = None
        self._verdicts: dict[Hashable, bool | str] = {}

    def matches(self, device: Device, spend: Callable[[int], None] = lambda _: None) -> bool:
        verdict = self._verdicts.get(key := likeness(device, self.reads))
        if verdict is None:
            spend(self.cost)
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            verdict, work = self._verdict(device)
            self._verdicts[key] = verdict
            spend(work)
        if isinstance(verdict, str):
            raise SelectorError(verdict)
        return verdict

    def _verdict(self, device: Device) -> tuple[bool | str, int]:
        """And the work that `cost` leaves out."""
        from shim.plugins.predicates.dra import cel  # 15 MiB, which a cluster without devices never needs

        if not self._tokens:
            return f"it has more than {_LONGEST} characters" if self._text else "it has no CEL expression", 0
        meter = cel.Meter()
        try:
            self._evaluate = self._evaluate or cel.compile_expression(" ".join(_rewritten(self._tokens)))
            return self._evaluate(device, meter), meter.work
        except cel.CelError as error:
            return str(error), meter.work


@memo(maxsize=256)
def selector(text: str) -> Selector:
    return Selector(text)


def selects(texts: Iterable[str], device: Device) -> bool:
    """For an administrator's selectors, outside any pod's turn. An error selects nothing."""
    try:
        return all(selector(text).matches(device) for text in texts)
    except SelectorError:
        return False


def likeness(device: Device, reads: Reads) -> Hashable:
    """Equal for devices that differ only in name, place, and attributes that are not read."""
    values = device.values
    return device.traits, values if reads is None else tuple([values[i] for i in _places(device.traits, reads)])


@lru_cache(maxsize=4096)
def _places(traits: Traits, reads: frozenset[str]) -> list[int]:
    return [place for place, name in enumerate(traits.attributes) if name.partition("/")[2] in reads]


def _rewritten(tokens: list[str]) -> Iterator[str]:
    """An unknown domain is an empty map, which the library's own maps can give only as an optional."""
    closers = []
    for place, token in enumerate(tokens):
        if token == "[":
            of_domains = tokens[max(place - 2, 0) : place] in ([".", "attributes"], [".", "capacity"])
            optional = of_domains and tokens[place + 1 : place + 2] != ["?"]
            closers.append("].orValue({})" if optional else "]")
            yield "[?" if optional else "["
        elif token == "]" and closers:
            yield closers.pop()
        elif token in ("indexOf", "lastIndexOf", "matches") and tokens[place + 1 : place + 2] == ["("]:
            yield f"{token}_"
        else:
            yield token


def _reads(tokens: list[str]) -> Reads:
    """It knows the usual ways to name an attribute. With any other use of `device`, all may be read."""
    padded, names, domains = ["", "", "", "", *tokens, *[""] * 10], set[str](), set[str]()
    for place, token in enumerate(padded):
        before, after = padded[max(place - 4, 0) : place], padded[place + 1 : place + 11]
        if token in domains and before[-2:] != ["bind", "("]:
            rest = after
        elif token != "device" or (after[0] == "." and after[1] in ("driver", "capacity", "allowMultipleAllocations")):
            continue
        elif after[:2] != [".", "attributes"]:
            return None
        elif after[2] == "[" and _LITERAL.fullmatch(after[3]) and after[4] == "]":
            rest = after[5:]
        elif before[-1] == "in" and after[2] not in (".", "["):
            continue
        else:
            return None
        rest = [rest[0], *rest[2:]] if rest[1] == "?" else rest
        if rest[0] == "." and rest[1].isidentifier() and rest[2] != "(":
            names.add(rest[1])
        elif rest[0] == "[" and _LITERAL.fullmatch(rest[1]) and rest[2] == "]":
            names.add(rest[1][1:-1])
        elif before[:2] == ["bind", "("] and before[3] == rest[0] == ",":
            domains.add(before[2])
        elif before[-1] != "in" or rest[0] in (".", "["):
            return None
    return frozenset(names)


def _cost(tokens: list[str], reads: Reads) -> int:
    """An estimate for one device, in tenths of a microsecond. The core reads no clock."""
    count, longest = Counter(tokens), max(_LONGEST_VALUE, max(map(len, tokens), default=0))
    loops = _loop_depth(tokens)
    doublings = count["+"] if count["bind"] or loops else 0
    growth: int = 2 ** min(doublings, 24) * (1 + count["+"]) * longest ** min(count["replace"] + count["join"], 4)
    text = min(longest * growth, _LARGEST_TEXT)
    items = max(count[","], _MOST_ATTRIBUTES if reads is None else 8) * 2 ** min(doublings, 24)
    if count["split"] or count["findAll"]:
        items = max(items, text)
    if count["range"] or count["flatten"]:
        items = _MOST_PASSES
    passes: int = min(items ** min(loops, 8), _MOST_PASSES)
    call = 10 + max(text // 100, min(items, _MOST_PASSES * 100) // 8)
    return 100 + (len(tokens) // 2 + call * count["("]) * passes


def _loop_depth(tokens: list[str]) -> int:
    open_calls, deepest = list[bool](), 0
    for before, token in pairwise(["", *tokens]):
        if token == "(":
            open_calls.append(before in _LOOPS)
            deepest = max(deepest, sum(open_calls))
        elif token == ")" and open_calls:
            open_calls.pop()
    return deepest
