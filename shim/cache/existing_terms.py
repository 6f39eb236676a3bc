"""The affinity terms of pods that are on nodes. They apply to each new pod that they select.

No limit can refuse a pod that is already bound. So a few small terms are indexed one by one, and any more form one
table, which costs a new pod a few array operations whatever its size.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.pod_info import EXPECTED, PodInfo
from shim.cache.selector_index import signed_parts
from shim.model.affinity import Affinity, Effect, PodTerm
from shim.model.selectors import EVERYTHING, Labels, Selector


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

    def effects(self, namespace: str, labels: Labels, namespace_labels: Labels, keys: Collection[str]) -> list[Effect]:
        assert self.affinity.table
        effects = self.affinity.table.effects(namespace, labels, namespace_labels, keys)
        return [(key, apart, weight) for key, apart, weight in effects if apart or not self.expected]


def terms_of(entry: PodInfo) -> Iterator[ExistingTerm | ManyTerms]:
    """Of a pod that only holds room, only the required anti-affinity counts."""
    affinity, expected = entry.pod.signature.affinity, entry.presence == EXPECTED
    if affinity is None or (expected and not affinity.apart):
        return
    if affinity.table:
        yield ManyTerms(affinity, expected)
        return
    for apart, weight, term in affinity.weighted():
        for sign, part in signed_parts(term.selector) if apart or not expected else ():
            yield ExistingTerm(term if part is term.selector else replace(term, selector=part), apart, sign * weight)
