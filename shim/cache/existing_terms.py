"""The affinity terms of pods that are on nodes. They apply to each new pod that they select.

No limit can refuse a pod that is already bound. So a few small terms are indexed one by one, and any more form one
table, which costs a new pod a few array operations whatever its size.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.label_tables import SelectorTable
from shim.cache.pod_info import EXPECTED, PodInfo
from shim.cache.selector_index import INDEXED_SIZE, signed_parts
from shim.model.affinity import Affinity, PodTerm
from shim.model.selectors import EVERYTHING, NOTHING, Labels, Selector

REQUIRED_AFFINITY_WEIGHT = 1

Effect = tuple[str, bool, int]
"""A topology key; whether it is required anti-affinity; and the weight, or else a count, that each pod adds."""


class ExistingTerm(Struct, frozen=True, cache_hash=True, gc=False):
    """One of a term's `signed_parts`."""

    term: PodTerm
    apart: bool
    weight: int

    @property
    def namespaces(self) -> frozenset[str] | None:
        """The namespaces of the pods that it can select; None is all of them."""
        return self.term.namespaces if self.term.namespace_selector is None else None

    @property
    def selector(self) -> Selector:
        return self.term.selector


class ManyTerms(Struct, frozen=True, cache_hash=True, gc=False):
    """All the terms of a large affinity."""

    affinity: Affinity
    expected: bool
    namespaces = None
    selector = EVERYTHING


class TermTable:
    def __init__(self, many: ManyTerms) -> None:
        apart, weights, terms = zip(*_weighted(many.affinity, many.expected), strict=True)
        self._apart, self._weights = np.array(apart), np.array(weights, np.float64)
        self._selectors = SelectorTable(term.selector for term in terms)
        self._namespace_selectors = SelectorTable(term.namespace_selector or NOTHING for term in terms)
        self._keys: dict[str, int] = {}
        self._key_codes = np.array([self._keys.setdefault(term.topology_key, len(self._keys)) for term in terms])
        by_namespace = defaultdict(list)
        for number, term in enumerate(terms):
            for namespace in term.namespaces:
                by_namespace[namespace].append(number)
        self._by_namespace = {
            namespace: np.array(each) if each[1:] else each for namespace, each in by_namespace.items()
        }

    def effects(self, namespace: str, labels: Labels, namespace_labels: Labels, keys: Collection[str]) -> list[Effect]:
        """Under those topology keys."""
        matching = self._namespace_selectors.matching(namespace_labels)
        matching[self._by_namespace.get(namespace, [])] = True
        if not (matching.any() and (matching := matching & self._selectors.matching(labels)).any()):
            return []
        known = [(key, self._keys[key]) for key in keys if key in self._keys]
        effects = []
        for apart in (True, False):
            sums = np.bincount(self._key_codes, self._weights * (matching & (self._apart == apart)))
            effects += [(key, apart, int(sums[code])) for key, code in known if sums[code]]
        return effects


def terms_of(entry: PodInfo) -> Iterator[ExistingTerm | ManyTerms]:
    affinity, expected = entry.pod.signature.affinity, entry.presence == EXPECTED
    if affinity is None or (expected and not affinity.apart):
        return
    if affinity.size > INDEXED_SIZE:
        yield ManyTerms(affinity, expected)
        return
    for apart, weight, term in _weighted(affinity, expected):
        for sign, part in signed_parts(term.selector):
            yield ExistingTerm(term if part is term.selector else replace(term, selector=part), apart, sign * weight)


def _weighted(affinity: Affinity, expected: bool) -> list[tuple[bool, int, PodTerm]]:
    """Of a pod that only holds room, only the required anti-affinity counts."""
    terms = [(True, 1, term) for term in affinity.apart]
    if not expected:
        terms += [(False, REQUIRED_AFFINITY_WEIGHT, term) for term in affinity.together]
        terms += [(False, weight, term) for weight, term in affinity.preferred]
    return terms
