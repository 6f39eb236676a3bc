"""Memos of what is worked out from pods. They are bounded in entries, and an entry is as large as its pod.

So all of them are emptied when a bulky pod has gone, or the number of pods has halved. Steady churn does neither.
"""

from collections.abc import Callable
from functools import _lru_cache_wrapper, lru_cache
from typing import Any, TypeVar

T = TypeVar("T")

BULKY_BYTES = 16 * 1024
MANY_PODS = 32
"""A smaller fall is not worth it."""

generation = 0
"""Whoever keeps memos of their own drops them when this changes."""
_memos: "list[_lru_cache_wrapper[Any]]" = []


def memo(maxsize: int) -> "Callable[[Callable[..., T]], _lru_cache_wrapper[T]]":
    def decorate(function: Callable[..., T]) -> "_lru_cache_wrapper[T]":
        _memos.append(cached := lru_cache(maxsize)(function))
        return cached

    return decorate


def forget() -> None:
    global generation
    generation += 1
    for each in _memos:
        each.cache_clear()
