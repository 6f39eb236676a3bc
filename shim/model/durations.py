"""Lengths of time: as Go writes them, and for people to read."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:{_PART.pattern})+")
_LONGEST = 2**63 / 1e9
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def positive_duration(text: str) -> float:
    """Seconds."""
    if _DURATION.fullmatch(text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
        if 0 < seconds < _LONGEST:
            return seconds
    raise ValueError("write a positive duration with its unit, such as 45s or 1m30s")


def approximate_duration(seconds: float) -> str:
    """Such as `45 s`, `2.5 h` or `3 d`."""
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
