"""Memos of what is worked out from pods. They are bounded in entries, and an entry is as large as its pod.

So all of them are emptied when a bulky pod has gone, or the number of pods has halved. Steady churn does neither.
"""

from collections.abc import Callable, MutableMapping
from functools import _lru_cache_wrapper, lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
C = TypeVar("C", bound=MutableMapping[Any, Any])

BULKY_BYTES = 16 * 1024
MANY_PODS = 32
"""A smaller fall is not worth it."""

generation = 0
"""Whoever keeps memos of their own drops them when this changes."""
_memos: "list[_lru_cache_wrapper[Any]]" = []
_caches: WeakValueDictionary[int, MutableMapping[Any, Any]] = WeakValueDictionary()


def memo(maxsize: int, typed: bool = False) -> "Callable[[Callable[..., T]], _lru_cache_wrapper[T]]":
    def decorate(function: Callable[..., T]) -> "_lru_cache_wrapper[T]":
        _memos.append(cached := lru_cache(maxsize, typed)(function))
        return cached

    return decorate


def forgettable(cache: C) -> C:
    """Have an object's own cache emptied with the memos."""
    _caches[id(cache)] = cache
    return cache


def forget() -> None:
    global generation
    generation += 1
    for each in _memos:
        each.cache_clear()
    for cache in list(_caches.values()):
        cache.clear()
