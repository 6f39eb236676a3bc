"""Proofs by counting that the rest of a gang cannot be placed. Each takes a few array operations for each shape."""

from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import LARGEST
from shim.cache.state import State
from shim.framework.coupling import Capacity, CoupledPlugin
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask, Numbers
from shim.model.grouping import grouped
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.planner.search.shapes import Shape, filters_of

_ROUNDING = 1 + 1e-9


class Rest(NamedTuple):
    """The members of one shape that may yet be placed."""

    shape: Shape
    left: int
    nodes: Mask
    exclusive: Mapping[Hashable, NDArray[np.intp]] = {}


def may_fit(evaluator: NodeEvaluator, state: State, rests: list[Rest], needs: Mapping[str, int]) -> bool:
    """False only if no placement of these members meets the needs."""
    counted, available = list[Rest](), Counter[str]()
    for rest in rests:
        by_node, total, exclusive = _capacity(evaluator, state, rest, rests)
        domains = (_domains_among(by_node > 0, codes) for codes in exclusive.values())
        if most := int(min(rest.left, total, by_node.sum(), *domains)):
            counted.append(Rest(rest.shape, most, by_node > 0, exclusive))
            available[rest.shape.group] += most
    if any(available[group] < need for group, need in needs.items()):
        return False
    if not counted[1:]:
        return _within_limits(state, counted, needs)
    # Those for which no spare member can stand in.
    required = [
        each._replace(left=each.left - available[each.shape.group] + needs[each.shape.group]) for each in counted
    ]
    required = [each for each in required if each.left > 0]
    return (
        _within_limits(state, counted, needs)
        and _has_free(state, _least_demand(counted, needs), _union(counted))
        and _has_a_domain_for_each(required)
        and all(_holds_those_confined(state, each.nodes, required) for each in required)
        and all(_holds_those_as_large(state, each.shape.pod.signature.requests, required) for each in required)
    )


def has_room(state: State, rests: list[Rest], needs: Mapping[str, int]) -> bool:
    """A weaker count, by resources alone, whose cost is linear in the number of shapes."""
    signatures = [each.shape.pod.signature for each in rests]
    smallest = tuple((name, min(each.request(name) for each in signatures)) for name, _ in signatures[0].requests)
    nodes = _union(rests)
    return sum(needs.values()) <= _slots(state, smallest)[nodes].sum() and _has_free(
        state, _least_demand(rests, needs), nodes
    )


def _slots(state: State, requests: Amounts) -> Numbers:
    return state.nodes.free.slots(requests, LARGEST).astype(np.float64)


def _capacity(evaluator: NodeEvaluator, state: State, rest: Rest, rests: list[Rest]) -> Capacity:
    cycle, pod = evaluator.cycle(state), rest.shape.pod
    capacity = Capacity(_slots(state, pod.signature.requests) * rest.nodes)
    others = [(each.shape.pod, each.left) for each in rests if each is not rest]
    for plugin in filters_of(evaluator, cycle, pod):
        if isinstance(plugin, CoupledPlugin):
            capacity = plugin.capacity(cycle, pod, capacity, others)
        else:
            capacity = capacity.without(plugin.filter(cycle, pod))
    if not rest.shape.flavors:
        return capacity
    total = sum(min(capacity.by_node[nodes].sum(), _admitted(state, rest, cost)) for cost, nodes in rest.shape.flavors)
    return capacity._replace(total=min(capacity.total, total))


def _admitted(state: State, rest: Rest, cost: Amounts) -> int:
    """How many its limits have room for, at that cost each."""
    app = state.quotas.apps[rest.shape.members[0].app]

    def exceeds(count: int) -> bool:
        return bool(quota.excess(state.quotas, app, tuple((key, size * count) for key, size in cost)))

    return bisect(range(1, rest.left + 1), False, key=exceeds)


def _least_demand(rests: list[Rest], needs: Mapping[str, int]) -> Counter[str]:
    """Of each resource, if the members that ask the least of it are chosen."""
    demand = Counter[str]()
    for resource in {resource for each in rests for resource, _ in each.shape.pod.signature.requests}:
        open_needs = dict(needs)
        for size, left, group in sorted(
            (e.shape.pod.signature.request(resource), e.left, e.shape.group) for e in rests
        ):
            taken = min(left, open_needs[group])
            open_needs[group] -= taken
            demand[resource] += taken * size
    return +demand


def _within_limits(state: State, rests: list[Rest], needs: Mapping[str, int]) -> bool:
    app, *others = (state.quotas.apps[key] for key in {each.shape.members[0].app for each in rests})
    if others or not quota.is_limited(app):
        return True
    return not quota.excess(state.quotas, app, tuple(_least_demand(rests, needs).items()))


def _has_free(state: State, demand: Mapping[str, int], nodes: Mask) -> bool:
    free = state.nodes.free
    return all(size <= free[r].sum(where=nodes & (free[r] > 0), dtype=float) * _ROUNDING for r, size in demand.items())


def _domains_among(nodes: Mask, codes: NDArray[np.intp]) -> float:
    counts = np.bincount(codes[nodes], minlength=1)
    return np.inf if counts[0] else float(np.count_nonzero(counts))


def _has_a_domain_for_each(required: list[Rest]) -> bool:
    rivals = grouped((key, each) for each in required for key in each.exclusive)
    return all(
        sum(each.left for each in rests) <= _domains_among(_union(rests), rests[0].exclusive[key])
        for key, rests in rivals.items()
    )


def _holds_those_confined(state: State, nodes: Mask, required: list[Rest]) -> bool:
    """The members that can go nowhere else need no more than these nodes have free."""
    demand = Counter[str]()
    for shape, left, *_ in (each for each in required if not (each.nodes > nodes).any()):
        demand.update({resource: size * left for resource, size in shape.pod.signature.requests})
    return _has_free(state, demand, nodes)


def _holds_those_as_large(state: State, requests: Amounts, required: list[Rest]) -> bool:
    """Each member that is at least so large takes the place of one pod of that size."""
    large = [each for each in required if all(each.shape.pod.signature.request(r) >= size for r, size in requests)]
    return bool(sum(each.left for each in large) <= _slots(state, requests).sum(where=_union(large)))


def _union(rests: list[Rest]) -> Mask:
    nodes: Mask = np.logical_or.reduce([each.nodes for each in rests])
    return nodes
