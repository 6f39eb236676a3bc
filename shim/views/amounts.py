"""Which resources people are shown, in which order, and which of them are GPUs."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

from shim.model.flavor_keys import resource_of
from shim.model.quantity import CLASS_RESOURCE, CPU, HUGE_PAGES, MEMORY, PODS, approximate, is_extended
from shim.plugins.predicates.dra.report import DEVICES

_GPU = re.compile(rf"[^@]+/gpu|gpu\.intel\.com/(i915|xe)|{re.escape(CLASS_RESOURCE)}gpu\b[^@]*|gpu\.\S+{DEVICES}")
_MOST_UNKNOWN, _MOST_IN_WORDS = 4, 16
"""A pod can ask for any number of resources that its author has made up."""


def is_notable(key: str) -> bool:
    resource = resource_of(key)
    is_device = is_extended(resource) or resource.startswith(CLASS_RESOURCE) or resource.endswith(DEVICES)
    return is_device or resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES)


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name != CPU, name != MEMORY, name == PODS, name))


def worth_showing(asked: Iterable[str], known: Container[str]) -> list[str]:
    """Those that are known, and a few of the others, such as a GPU of which no node is left."""
    names = in_order(asked)
    return [name for name in names if name in known] + [name for name in names if name not in known][:_MOST_UNKNOWN]


def in_words(amounts: Mapping[str, int]) -> list[str]:
    names = [name for name in in_order(amounts) if name != PODS]
    words = [f"{approximate(name, amounts[name])} {name}" for name in names[:_MOST_IN_WORDS]]
    return words + [f"and {len(names) - len(words)} more"] * (len(names) > len(words))


@lru_cache(maxsize=1024)
def is_gpu(key: str) -> bool:
    """A device plugin's, a DeviceClass's or a DRA driver's. A key with a node label would count them twice."""
    return bool(_GPU.fullmatch(key))


def gpus(amounts: Mapping[str, int]) -> int:
    return sum([size for key, size in amounts.items() if is_gpu(key)])
