"""The selectors by which a pod's affinity terms and spread constraints count other pods."""

from collections.abc import Iterator
from functools import reduce
from itertools import compress
from operator import and_

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.affinity_index import ANY_CHANGE, parts_of
from shim.cache.listers import Listers
from shim.cache.pod_info import EXPECTED, LIVE, TERMINATING, Query
from shim.model.affinity import Affinity, PodTerm, Spread
from shim.model.label_tables import INDEXED_SIZE, LabelTable
from shim.model.memos import memo
from shim.model.objects import Namespace
from shim.model.pod import Pod
from shim.model.selectors import EVERYTHING, HOSTNAME, NOTHING, ZONE, Labels, Selector

_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}


class AffinityQueries(Struct, frozen=True, gc=False):
    together: Query | None = None
    """The pods that match all of its required affinity terms at once."""
    apart: tuple[tuple[str, Query], ...] = ()
    preferred: tuple[tuple[int, str, Query], ...] = ()
    hard_spread: tuple[tuple[Spread, Query], ...] = ()
    soft_spread: tuple[tuple[Spread, Query], ...] = ()
    queries: tuple[Query, ...] = ()
    """Those that the cache keeps up to date for it."""
    untracked: tuple[Query, ...] = ()
    """All of the above, if they are too large for that. They are counted at the pod's turn."""


NO_QUERIES = AffinityQueries()


def affinity_queries(pod: Pod, listers: Listers) -> AffinityQueries:
    signature = pod.signature
    if signature.unsupported:  # it will not be placed, so nothing is counted for it
        return NO_QUERIES
    siblings = EVERYTHING if signature.spread else listers.siblings_of(pod)
    if not (signature.affinity or signature.spread or siblings.requirements):
        return NO_QUERIES
    return _queries_of(pod.namespace, pod.labels, signature.affinity, signature.spread, siblings, listers.namespaces)


@memo(maxsize=2048)
def _queries_of(
    namespace: str,
    labels: Labels,
    affinity: Affinity | None,
    spread: tuple[Spread, ...],
    siblings: Selector,
    namespaces: Map[str, Namespace],
) -> AffinityQueries:
    def query(*terms: PodTerm, presence: int = LIVE | TERMINATING) -> Query:
        scopes = [scope for term in terms if (scope := _scope(term, namespaces)) is not None]
        selector = Selector.of(each for term in terms for each in term.selector.requirements)
        return Query(reduce(and_, scopes) if scopes else None, selector, presence)

    if siblings.requirements:
        spread = tuple(Spread(key, skew, siblings) for key, skew in _DEFAULT_SKEWS.items())
    counted = list(_spread_queries(namespace, labels, spread))
    affinity = affinity or Affinity()
    together = query(*affinity.together) if affinity.together else None
    apart = tuple((each.topology_key, query(each, presence=LIVE | TERMINATING | EXPECTED)) for each in affinity.apart)
    preferred = tuple((weight, each.topology_key, query(each)) for weight, each in affinity.preferred)
    every = [together, *(each[-1] for each in (*apart, *preferred, *counted))]
    queries = tuple(dict.fromkeys(each for each in every if isinstance(each, Query)))
    large = affinity.size + sum(1 + each.selector.size for each, _ in counted) > INDEXED_SIZE
    parts = [ANY_CHANGE] if large else [part for each in queries for _, part in parts_of(each)]
    return AffinityQueries(
        together,
        apart,
        preferred,
        hard_spread=tuple(each for each in counted if each[0].hard),
        soft_spread=tuple(each for each in counted if not each[0].hard),
        queries=tuple(dict.fromkeys(parts)),
        untracked=queries if large else (),
    )


def _scope(term: PodTerm, namespaces: Map[str, Namespace]) -> frozenset[str] | None:
    selector = term.namespace_selector
    if selector is None:
        return term.namespaces
    if selector.matches({}):  # kube-scheduler then takes every namespace, even one that the selector excludes
        return None
    selected = _selected(selector, namespaces)
    return selected | term.namespaces if term.namespaces else selected


@memo(maxsize=256)
def _selected(selector: Selector, namespaces: Map[str, Namespace]) -> frozenset[str]:
    """One set for all the pods with that selector."""
    return frozenset(compress(namespaces, _label_table(namespaces).matching(selector).tolist()))


@memo(maxsize=1)
def _label_table(namespaces: Map[str, Namespace]) -> LabelTable:
    labels = [each.labels for each in namespaces.values()]
    return LabelTable(labels, set().union(*labels))


def _spread_queries(namespace: str, labels: Labels, spread: tuple[Spread, ...]) -> Iterator[tuple[Spread, Query]]:
    for constraint in spread:
        selector = constraint.selector
        if selector != NOTHING:
            selector &= Selector.exactly({key: labels[key] for key in constraint.label_keys if key in labels})
        counts = selector if selector.requirements else NOTHING  # an empty selector counts no pod, yet matches this one
        yield replace(constraint, selector=selector), Query(frozenset([namespace]), counts, LIVE | EXPECTED)
