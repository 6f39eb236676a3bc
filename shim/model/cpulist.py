"""Linux's cpulist notation (`0-3,8`), to and from sets of ids held as the bits of an integer."""

import re
from collections.abc import Iterable
from functools import lru_cache

MAX_CPUS = 8192
"""The most that Linux can be built for. Ids are below this."""

_SPAN = re.compile(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", re.ASCII)


class CpulistError(ValueError):
    """The text is not a cpulist."""


@lru_cache(maxsize=4096)
def parse_cpulist(text: str) -> int:
    """The listed ids as a bitmask. Blank text is the empty set."""
    mask = 0
    for part in text.split(",") if text.strip() else ():
        span = _SPAN.fullmatch(part)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise CpulistError(f"{text[:40]!r} is not a cpulist (example: 0-3,8)")
        first, last = int(span[1]), int(span[2] or span[1])
        if last >= MAX_CPUS:
            raise CpulistError(f"CPU {last} is past the limit of {MAX_CPUS - 1}")
        mask |= (2 << last) - (1 << first)
    return mask


def format_cpulist(mask: int) -> str:
    """As the kernel and the kubelet write it: ascending, with runs as ranges."""
    spans = []
    while mask:
        lowest = mask & -mask
        carried = mask + lowest  # the carry clears the lowest run and stops just above it
        first, last = lowest.bit_length() - 1, (carried & -carried).bit_length() - 2
        spans.append(str(first) if first == last else f"{first}-{last}")
        mask &= carried
    return ",".join(spans)


def ids_of(mask: int) -> list[int]:
    """The set bits, ascending."""
    ids = []
    while mask:
        lowest = mask & -mask
        ids.append(lowest.bit_length() - 1)
        mask ^= lowest
    return ids


def mask_of(ids: Iterable[int]) -> int:
    mask = 0
    for member in ids:
        mask |= 1 << member
    return mask
