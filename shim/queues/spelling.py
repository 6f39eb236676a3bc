"""Which word somebody meant, and whether a pod could ask for a resource of that name."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import takewhile
from operator import eq
from unicodedata import normalize

from shim.model.quantity import CPU, MEMORY, PODS

VCORE = "vcore"
_BUILT_IN = (VCORE, CPU, MEMORY, PODS, "ephemeral-storage")
_HUGE_PAGES = re.compile(r"hugepages-[1-9][0-9]*[KMG]i")
_EXTENDED = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?/[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")
_GPUS = ("nvidia.com/gpu", "amd.com/gpu")
_GPU_VENDOR = re.compile(r"^(nvidia|amd)(\.[a-z]+)?/", re.IGNORECASE)
_THEIR_KIN = re.compile(r"(nvidia|amd)\.com/([ipsv]gpu|[dn]pu)")  # other devices, a letter away


def likely_meant(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    matches = get_close_matches(normalize("NFKC", word[:100]).lower(), spellings, n=1, cutoff=0.8)
    return spellings[matches[0]] if matches else None


def resource_meant(name: str) -> str:
    """The name itself, unless it is written as in a ResourceQuota, or only its case keeps it from being well known."""
    name = PODS if name == "count/pods" else name.removeprefix("requests.")
    return folded if (folded := name.strip().lower()) in (*_BUILT_IN, *_GPUS) else name


def resource_problem(name: str) -> str | None:
    """Why a bound on this name would bind nothing, with the fix. Other vendors' names cannot be judged."""
    if name in (*_BUILT_IN, *_GPUS) or _HUGE_PAGES.fullmatch(name) or _THEIR_KIN.fullmatch(name):
        return None
    if "@" in name:
        return "only a queue file's max, guaranteed and maxresources can name a node label"
    if name.startswith("count/"):
        return f"of the objects that a ResourceQuota counts, a queue counts only {PODS}"
    bare = _GPU_VENDOR.sub(lambda vendor: f"{vendor[1].lower()}.com/", name.removeprefix("limits."))
    meant = bare if bare != name else next((gpu for gpu in _GPUS if _one_letter_apart(name.lower(), gpu)), None)
    if not meant and _EXTENDED.fullmatch(name):
        return None
    meant = meant or likely_meant(name, (*_BUILT_IN, *_GPUS))
    return f"did you mean {meant}?" if meant else "use its full Kubernetes name, such as nvidia.com/gpu"


def _one_letter_apart(one: str, other: str) -> bool:
    """A letter is added, dropped or replaced, or two have changed places."""
    for _end in range(2):
        same = len(list(takewhile(bool, map(eq, one, other))))
        one, other = one[same:][::-1], other[same:][::-1]
    return max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
