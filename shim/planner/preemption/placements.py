"""Other placements of a gang than the one that was found member by member, for which fewer victims may do."""

from collections.abc import Hashable, Iterator
from itertools import chain, combinations_with_replacement, product
from math import comb, prod

import numpy as np

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.domains import Domain
from shim.framework.evaluator import NodeEvaluator
from shim.model.grouping import grouped

Placement = list[tuple[PodInfo, str]]

_PLACEMENTS_AT_MOST = 500


def consolidated(evaluator: NodeEvaluator, state: State, placement: Placement, domain: Domain) -> Placement | None:
    """With members moved into the room that later members' victims have left over. None if none can be."""
    moved, elsewhere = [], np.ones(state.nodes.size, np.bool_)
    for member, node in placement:
        elsewhere[row := state.nodes.by_name[node].row] = False
        if better := evaluator.select(state, member, elsewhere & domain.nodes.get(member.pod.uid, True)):
            state.put(better)
        else:
            elsewhere[row] = True
        moved.append((member, better.node if better else node))
    return moved if moved != placement else None


def every_placement(
    evaluator: NodeEvaluator, state: State, members: list[PodInfo], in_use: set[str], domain: Domain
) -> Iterator[Placement]:
    """All of them if they are few, or else all on the nodes `in_use` if those are few."""
    nodes = state.nodes
    groups = list(grouped((_likeness(evaluator, state, each, domain), each) for each in members).values())
    masks = [
        evaluator.suitable(state, each.pod)
        & nodes.allocatable.cover(each.pod.signature.requests, slice(None))
        & domain.nodes.get(each.pod.uid, True)
        for each, *_ in groups
    ]
    used = np.isin(np.arange(nodes.size), [nodes.by_name[node].row for node in in_use])
    for among in (True, used):
        options = [
            (np.flatnonzero(mask & among).tolist(), len(group)) for mask, group in zip(masks, groups, strict=True)
        ]
        if 0 < prod(comb(len(rows) + size - 1, size) for rows, size in options) <= _PLACEMENTS_AT_MOST:
            for choice in product(*(combinations_with_replacement(rows, size) for rows, size in options)):
                yield [(member, nodes.names[row]) for member, row in zip(chain(*groups), chain(*choice), strict=True)]
            return


def _likeness(evaluator: NodeEvaluator, state: State, member: PodInfo, domain: Domain) -> Hashable:
    return evaluator.profile.signature(state, member.pod), id(domain.nodes.get(member.pod.uid))
