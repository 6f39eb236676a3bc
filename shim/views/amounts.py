"""Which resources people are shown, in which order, and which of them are GPUs."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from shim.model.flavor_keys import resource_of
from shim.model.quantity import CLASS_RESOURCE, CPU, HUGE_PAGES, MEMORY, PODS, approximate, is_extended
from shim.plugins.predicates.dra.report import DEVICES

_GPU = re.compile(rf"[^@]+/gpu|gpu\.intel\.com/(i915|xe)|{re.escape(CLASS_RESOURCE)}gpu\b[^@]*|gpu\.\S+{DEVICES}")


def is_notable(key: str) -> bool:
    resource = resource_of(key)
    is_device = is_extended(resource) or resource.startswith(CLASS_RESOURCE) or resource.endswith(DEVICES)
    return is_device or resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES)


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name != CPU, name != MEMORY, name == PODS, name))


def in_words(amounts: Mapping[str, int]) -> list[str]:
    return [f"{approximate(name, amounts[name])} {name}" for name in in_order(amounts) if name != PODS]


@lru_cache(maxsize=1024)
def is_gpu(key: str) -> bool:
    """A device plugin's, a DeviceClass's or a DRA driver's. A key with a node label would count them twice."""
    return bool(_GPU.fullmatch(key))


def gpus(amounts: Mapping[str, int]) -> int:
    return sum([size for key, size in amounts.items() if is_gpu(key)])
