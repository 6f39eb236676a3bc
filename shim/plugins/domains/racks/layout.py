"""Which members go to which rack, judged by their requests alone. The filters have the last word."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shim.cache.columns import LARGEST, Columns
from shim.cache.pod_info import PodInfo, total_requests
from shim.framework.cycle import CycleState
from shim.framework.domains import ANYWHERE, Domain
from shim.framework.evaluator import confined
from shim.framework.node_attributes import Mask
from shim.framework.profile import profile_of
from shim.model.grouping import grouped
from shim.model.sizing import Amounts
from shim.plugins.domains.racks.fewest import fewest
from shim.plugins.domains.racks.rules import Rules, Scope, SliceSize, anchors
from shim.plugins.domains.racks.tree import Counts, Tree

_MOST_SHAPES = 16
_MOST_ON_A_NODE = 10_000


class Shape(NamedTuple):
    """Members that are counted alike, in the order of their ranks."""

    members: list[PodInfo]
    requests: Amounts
    nodes: Mask

    def room(self, free: Columns) -> Counts:
        """How many of them each node holds."""
        return free.slots(self.requests, _MOST_ON_A_NODE) * self.nodes


Layout = dict[str, int]
"""By UID, a node in each member's domain of the narrowest level."""


def shapes_of(cycle: CycleState, rules: Rules, entries: Sequence[PodInfo], within: Domain = ANYWHERE) -> list[Shape]:
    """Those that take the most of the cluster come first."""
    state, shapes = cycle.state, []

    def likeness(entry: PodInfo) -> Hashable:
        signature, uid = entry.pod.signature, entry.pod.uid
        return rules.members[uid].pod_set, signature.requests, signature.placement, id(within.nodes.get(uid))

    for members in grouped((likeness(entry), entry) for entry in entries).values():
        signature = confined(state, pod := members[0].pod).signature
        nodes = profile_of(state).suitable(cycle.index, signature.placement) & within.nodes.get(pod.uid, True)
        shapes.append(Shape(_by_rank(rules, members), signature.requests, nodes))
    return sorted(shapes, key=lambda each: each.room(state.nodes.allocatable).sum() / len(each.members))


def _by_rank(rules: Rules, entries: list[PodInfo]) -> list[PodInfo]:
    """Members without a rank, such as placeholders, fill the gaps between the others."""
    ranks = {entry.pod.uid: rank for entry in entries if (rank := rules.members[entry.pod.uid].rank) is not None}
    unranked = sorted((each for each in entries if each.pod.uid not in ranks), key=_by_name, reverse=True)
    ordered: list[PodInfo] = []
    for entry in sorted((each for each in entries if each.pod.uid in ranks), key=lambda each: ranks[each.pod.uid]):
        while unranked and len(ordered) < ranks[entry.pod.uid]:
            ordered.append(unranked.pop())
        ordered.append(entry)
    return ordered + unranked[::-1]


def _by_name(entry: PodInfo) -> tuple[int, str]:
    return len(entry.pod.key), entry.pod.key  # worker-9 comes before worker-10


def large_enough(tree: Tree, level: int, shapes: Iterable[Shape], free: Columns) -> Mask:
    """The domains that could hold all these members. No other can."""
    possible, members = tree.sums(level, tree.labelled(level)) > 0, list[PodInfo]()
    for shape in shapes:
        possible &= tree.sums(level, shape.room(free)) >= len(shape.members)
        members += shape.members
    for resource, size in total_requests(members):
        possible &= tree.sums(level, free[resource].clip(0)) >= size * (1 - 1e-9)  # the sums are floats
    return possible


def of_scope(rules: Rules, scope: Scope, shapes: Iterable[Shape]) -> list[Shape]:
    return [shape for shape in shapes if scope in rules.members[shape.members[0].pod.uid].scopes]


def layouts(cycle: CycleState, rules: Rules, shapes: list[Shape], one_a_node: bool = False) -> list[Layout]:
    """The best first. Unlike members are laid out shape by shape, and also as if all were as large as the largest."""
    shapes = [each for each in shapes if not rules.members[each.members[0].pod.uid].request.unconstrained]
    ways = [shapes] if len(shapes) <= _MOST_SHAPES else []
    alike = grouped((_rules_on(rules, shape), shape) for shape in shapes)
    if len(alike) < len(shapes) and len(alike) <= _MOST_SHAPES:
        ways.append([_merged(rules, each) for each in alike.values()])
    found = filter(None, (_lay_out(cycle, rules, way, one_a_node) for way in ways))
    return sorted(found, key=lambda layout: rules.tree.spread(list(layout.values())))


def _rules_on(rules: Rules, shape: Shape) -> Hashable:
    member = rules.members[shape.members[0].pod.uid]
    return *member.scopes, member.pod_set if member.request.slices else None


def _merged(rules: Rules, shapes: list[Shape]) -> Shape:
    largest = dict(sorted(amount for shape in shapes for amount in shape.requests))
    pod_sets = grouped((rules.members[each.pod.uid].pod_set, each) for shape in shapes for each in shape.members)
    # The smaller pod set is the leader's, whose rank is the lowest.
    members = [entry for entries in sorted(pod_sets.values(), key=len) for entry in _by_rank(rules, entries)]
    return Shape(members, tuple(largest.items()), np.logical_and.reduce([shape.nodes for shape in shapes]))


def _lay_out(cycle: CycleState, rules: Rules, shapes: list[Shape], one_a_node: bool) -> Layout | None:
    state, tree, layout = cycle.state, rules.tree, Layout()
    free = {resource: state.nodes.free[resource] for shape in shapes for resource, _ in shape.requests}
    zeros = np.zeros(state.nodes.size, np.int64)
    placed = {entry.pod.uid: row for entry, row in anchors(state, rules.members)}
    for shape in shapes:
        cycle.check_time()
        member, within = rules.members[shape.members[0].pod.uid], -1
        room, slices = shape.room(Columns(free, zeros)), rules.slice_sizes.get(member.pod_set, [])
        for level in [scope.level for scope in member.scopes] + [part.level for part in slices]:
            room = room * tree.labelled(level)
        for scope in member.scopes:
            if (row := next((placed[uid] for uid in scope.uids if uid in placed), None)) is not None:
                room = room * tree.around(scope.level, row)
            else:
                possible = large_enough(tree, scope.level, of_scope(rules, scope, shapes), state.nodes.free)
                room, within = room * possible[tree.codes[scope.level]], max(within, scope.level)
        used = np.zeros(len(room), np.bool_)
        used[list(placed.values())] = True
        rows = _rows(tree, room.clip(max=1) if one_a_node else room, len(shape.members), slices, used, within)
        if rows is None:
            return None
        layout |= dict(zip((each.pod.uid for each in shape.members), rows.tolist(), strict=True))
        placed |= layout
        for resource, size in shape.requests:
            free[resource] = free[resource] - np.bincount(rows, minlength=len(room)) * min(size, LARGEST)
    return layout


def _rows(tree: Tree, room: Counts, count: int, slices: list[SliceSize], used: Mask, within: int) -> Counts | None:
    """A node for each of so many members, in the order of the tree."""
    bottom = len(tree.levels) - 1
    level, size = slices[0] if slices else (bottom, 1)
    level, usable = max(level, within), room
    for part in reversed(slices):  # only whole slices count
        whole = np.zeros_like(room)
        whole[tree.firsts[part.level]] = tree.sums(part.level, usable) // part.size * part.size
        usable = whole
    paths, units = tree.codes[: level + 1, tree.firsts[level]], (tree.sums(level, usable) // size).astype(np.int64)
    if (given := fewest(paths, units, -(-count // size), tree.sums(level, used) > 0, within)) is None:
        return None
    rows = list[Counts]()
    for code in np.flatnonzero(given).tolist():
        inside, its = tree.codes[level] == code, min(int(given[code]) * size, count)
        count -= its
        if level == bottom:
            nodes = np.flatnonzero(inside)
            rows.append(nodes[np.searchsorted(room[nodes].cumsum(), np.arange(its), side="right")])
        elif (below := _rows(tree, room * inside, its, [s for s in slices if s.level > level], used, -1)) is None:
            return None
        else:
            rows.append(below)
    return np.concatenate(rows)
