"""Booleans, integers and regular expressions as Go reads them, since YuniKorn's users wrote them for Go."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

_REGEX_BYTES, _INSTRUCTIONS, _LEAST_INSTRUCTIONS = 2**21, 200_000, 200


def boolean(text: str) -> bool:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    if text in ("0", "f", "F", "false", "False", "FALSE"):
        return False
    raise ValueError("write true or false")


def integer(text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,20}", text) or not low <= int(text) <= high:
        raise ValueError(f"write a whole number from {low} to {high}")
    return int(text)


@dataclass(frozen=True, slots=True)
class Regex:
    """An unanchored RE2 expression. Matching takes linear time, whatever name a user brings."""

    text: str
    _search: Callable[[bytes], object] = field(compare=False, repr=False)

    def matches(self, name: str) -> bool:
        return self._search(name.encode(errors="replace")) is not None


class RegexBudget:
    """For the expressions of one file. A few bytes, such as `\\pL{400}`, can cost RE2 megabytes."""

    def __init__(self) -> None:
        self._left = _INSTRUCTIONS

    def regex(self, text: str) -> Regex:
        import re2

        too_large = f"too large: the regular expressions may compile to {_INSTRUCTIONS:,} instructions in all"
        if self._left <= 0:
            raise ValueError(too_large)
        options = re2.Options()
        options.log_errors, options.max_mem = False, _REGEX_BYTES
        try:
            compiled = re2.compile(text.encode(errors="replace"), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            self._left -= _INSTRUCTIONS if "too large" in cause else _LEAST_INSTRUCTIONS
            raise ValueError(too_large if self._left < 0 else f"not a regular expression ({cause})") from None
        self._left -= max(compiled.programsize, _LEAST_INSTRUCTIONS)
        if self._left < 0:
            raise ValueError(too_large)
        return Regex(text, compiled.search)


def regex(text: str) -> Regex:
    return RegexBudget().regex(text)
