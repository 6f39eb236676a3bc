"""The ways to give each member of a request a flavor. Within one way, what the request costs its queues is known."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations_with_replacement, product
from math import comb, prod
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shim.cache.application import App
from shim.cache.guarantees import is_owed
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.claiming import claiming_plugins
from shim.framework.evaluator import NodeEvaluator
from shim.framework.flavors import PodFlavor
from shim.model.grouping import grouped
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, kind_of

_ALL_TRIED_UP_TO = 32

_Choice = tuple[int, ...]
"""For each member, group after group, the position of its flavor in its group's list."""


class _Group(NamedTuple):
    members: list[PodInfo]
    flavors: list[PodFlavor]


def flavor_assignments(evaluator: NodeEvaluator, state: State, request: AllocationRequest) -> list[AllocationRequest]:
    """For each price that its claims could have."""
    return [
        each for priced in _at_each_price(evaluator, state, request) for each in _by_flavor(evaluator, state, priced)
    ]


def _at_each_price(evaluator: NodeEvaluator, state: State, request: AllocationRequest) -> list[AllocationRequest]:
    """Each member at its first price, then each at its second, and so on."""
    if not (unsure := [member for member in request.members if not all(each.exact for each in member.claims)]):
        return [request]
    cycle, plugins = evaluator.cycle(state), claiming_plugins(evaluator, state, unsure)
    prices = {each.pod.uid: [it for plugin in plugins for it in plugin.prices(cycle, each.pod)] for each in unsure}

    def priced(member: PodInfo, rank: int) -> PodInfo:
        if not (its := prices.get(member.pod.uid)):
            return member
        exact = {each.key: each for each in its[min(rank, len(its) - 1)]}
        return replace(member, claims=tuple([exact.get(each.key, each) for each in member.claims]))

    ranks = range(max(1, *map(len, prices.values())))
    return [replace(request, members=tuple([priced(each, rank) for each in request.members])) for rank in ranks]


def _by_flavor(evaluator: NodeEvaluator, state: State, request: AllocationRequest) -> list[AllocationRequest]:
    """The request itself if flavors do not matter. First those that are guaranteed, then those within limits."""
    quotas, app = state.quotas, state.quotas.apps[request.leader.app]
    if not app.flavor_keys:
        return [request]
    alike = grouped((kind_of(member), member) for member in request.split()[0]).values()
    groups = [_Group(members, quota.flavors(evaluator, state, members[0])) for members in alike]
    if not any(group.flavors for group in groups):
        return [request]
    for members, flavors in (group for group in groups if not group.flavors):
        flavors.append(PodFlavor(quotas.cost(members[0].unassigned()), evaluator.cycle(state).index.present))
    groups.sort(key=lambda group: len(group.flavors))
    slots = [(member.pod.uid, group.flavors) for group in groups for member in group.members]
    needed = replace(request, members=tuple(request.split()[0]))
    assigned = (
        replace(needed, flavors={uid: flavors[place] for (uid, flavors), place in zip(slots, choice, strict=True)})
        for choice in dict.fromkeys(_choices(state, app, groups))
    )

    def merit(each: AllocationRequest) -> tuple[bool, bool, int]:
        cost = each.requests
        return not is_owed(quotas, app.lineage, cost), bool(quota.excess(quotas, app, cost)), len(cost)

    return sorted(assigned, key=merit)


def attainable(state: State, assignments: list[AllocationRequest]) -> list[AllocationRequest]:
    """Those that could run on the present nodes, once other pods have left."""
    return [
        each
        for each in assignments
        if not each.flavors
        or (
            all(flavor.nodes.any() for flavor in each.flavors.values())
            and not quota.beyond_reach(state.quotas.apps[each.leader.app], each.requests)
        )
    ]


def _choices(state: State, app: App, groups: list[_Group]) -> Iterator[_Choice]:
    """All, if they are few. Otherwise each flavor in turn is filled first: to its guarantee, its max, or with all."""
    sizes = [(len(group.flavors), len(group.members)) for group in groups]
    ways = prod(comb(flavors + members - 1, members) for flavors, members in sizes)
    if ways <= max(_ALL_TRIED_UP_TO, sizes[-1][0]):  # a single pod always tries each of its flavors
        splits = (combinations_with_replacement(range(flavors), members) for flavors, members in sizes)
        yield from (tuple(chain(*each)) for each in product(*splits))
        return
    for first in range(min(max(flavors for flavors, _ in sizes), _ALL_TRIED_UP_TO // 3)):
        yield _filled(state, app, groups, first, guaranteed_first=True)
        yield _filled(state, app, groups, first, guaranteed_first=False)
        yield tuple(first % flavors for flavors, members in sizes for _ in range(members))


def _filled(state: State, app: App, groups: list[_Group], first: int, guaranteed_first: bool) -> _Choice:
    """Members take the first flavor whose limits and nodes still have room, as far as one has."""
    quotas, taken, choice = state.quotas, Counter[str](), list[int]()

    def verdict(flavor: PodFlavor, capacity: int, count: int) -> tuple[bool, bool, bool]:
        cost = tuple((taken + Counter({key: size * count for key, size in flavor.cost})).items())
        borrows = guaranteed_first and not is_owed(quotas, app.lineage, cost)
        return bool(quota.excess(quotas, app, cost)), count > capacity, borrows

    for members, flavors in groups:
        order, places = np.roll(range(len(flavors)), -first).tolist(), list[int]()
        capacities = [_capacity(state, members[0], flavor) for flavor in flavors]
        while left := len(members) - len(places):
            verdicts = {place: verdict(flavors[place], capacities[place], 1) for place in order}
            best = min(order, key=verdicts.__getitem__)
            count = 1 + bisect(
                range(2, left + 1), verdicts[best], key=partial(verdict, flavors[best], capacities[best])
            )
            taken.update({key: size * count for key, size in flavors[best].cost})
            capacities[best] -= count
            places += [best] * count
        choice += sorted(places)
    return tuple(choice)


def _capacity(state: State, member: PodInfo, flavor: PodFlavor) -> int:
    """How many such pods its nodes would hold if they were empty."""
    columns, requests = state.nodes.allocatable, member.pod.signature.requests
    return int(np.minimum.reduce([columns[resource][flavor.nodes] // size for resource, size in requests]).sum())
