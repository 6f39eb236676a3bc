"""Holds each member to the domains that it must share, and draws it to the rest of its gang."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from shim.cache.pod_info import BOUND, PodInfo
from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, Numbers
from shim.model.pod import Pod
from shim.plugins.domains.racks.annotations import ANNOTATIONS, REQUIRED, index_of, pod_set_of, request_of
from shim.plugins.domains.racks.rules import Anchored, Rosters, Rules, anchors, gang_of, is_anchor

_WEIGHT = 10_000
"""More than all other scores together."""
_MOST_LOOKS = 50_000
"""At other members, while the rest of a gang is scored."""
_UNSEEN = "the domain that its gang requires"


class Racks(NodePlugin):
    name = "racks"
    annotations = ANNOTATIONS

    def new_state(self) -> Rosters:
        return Rosters()

    def signature(self, state: State, pod: Pod) -> Hashable:
        request = request_of(pod)
        if not (request.required or request.slices):
            return request.fault
        return request, pod_set_of(pod), index_of(pod, request) if request.slices else None

    def shape(self, cycle: CycleState, pod: Pod) -> Hashable:
        member = rules.members[pod.uid] if (rules := _rules(cycle, pod)) else None
        return (*member.scopes, *member.slices) if member else None

    def generation(self, state: State) -> Hashable:
        return state.of(Rosters).generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        return gang_of(other) is not None and is_anchor(other)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        if rules := _rules(cycle, pod):
            return bool(rules.tree.levels or rules.members[pod.uid].fault)
        return bool(pod.annotations and self.pre_filter(cycle, pod))

    def pre_filter(self, cycle: CycleState, pod: Pod) -> str:
        if rules := _rules(cycle, pod):
            return rules.members[pod.uid].fault
        request = request_of(pod)
        if pod.owner and cycle.state.ownership.gangs and (request.required or request.slices):
            where = REQUIRED if request.required else request.slice_field
            return f"the annotation {where} applies to the members of a gang, and this pod is in none"
        return request.fault

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        if not (rules := _rules(cycle, pod)):
            return
        tree, member = rules.tree, rules.members[pod.uid]
        for scope in (*member.scopes, *member.slices):
            label = tree.levels[scope.level]
            lacking = f"node(s) didn't have the label {label}, which {scope.field} requires"
            yield FilterResult(~tree.labelled(scope.level), lacking, unseen=_UNSEEN)
            if anchor := next(anchors(cycle.state, scope.uids, but=pod.uid), None):
                other, row = anchor
                outside = f"node(s) were outside {label} {tree.name(scope.level, row)}, and {scope.field} requires one"
                # Until a member is bound, evictions could still make room for all of them in another domain.
                yield FilterResult(~tree.around(scope.level, row), outside, other.status is not BOUND, unseen=_UNSEEN)

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        """For each level, a domain that the gang uses. Among those, the domains of the ranks on either side."""
        rules, state = _rules(cycle, pod), cycle.state
        if not (rules and rules.tree.levels) or (member := rules.members[pod.uid]).request.unconstrained:
            return None
        tree = rules.tree
        if tree.around(-1, int(feasible.argmax()))[feasible].all():
            return None
        ranks = () if member.rank is None else (member.rank - 1, member.rank, member.rank + 1)
        beside = (uid for rank in ranks for uid in rules.ranked.get((member.pod_set, rank), ()))
        neighbours = [row for _, row in anchors(state, beside, but=pod.uid)]
        used = [*neighbours, *(row for _, row in anchors(state, _to_look_at(state, pod, rules), but=pod.uid))]
        scores = np.zeros(len(feasible))
        for codes in tree.codes:
            scores += (len(tree.levels) + 1) * np.isin(codes, codes[used]) + np.isin(codes, codes[neighbours])
        return scores * _WEIGHT

    def order_placeholders(self, cycle: CycleState, pod: Pod, placeholders: list[PodInfo]) -> list[PodInfo]:
        """The task group's room is counted off in the order of the tree, and rank N takes the Nth place."""
        rules, state = _rules(cycle, pod), cycle.state
        if not (rules and rules.tree.levels) or (rank := rules.members[pod.uid].rank) is None:
            return placeholders
        leaves, nodes = rules.tree.codes[-1], state.nodes.by_name
        taken = (
            row
            for entry, row in anchors(state, rules.members, but=pod.uid)
            if entry.pod.membership.task_group == pod.membership.task_group and not entry.pod.membership.placeholder
        )
        rows = np.array([*(nodes[each.node].row for each in placeholders), *taken])
        places = leaves[rows] * len(leaves) + rows
        own = np.sort(places)[min(max(rank, 0), len(places) - 1)]
        distances = np.abs(places - own), np.abs(leaves[rows] - own // len(leaves))
        return [placeholders[each] for each in np.lexsort(distances).tolist() if each < len(placeholders)]


def _to_look_at(state: State, pod: Pod, rules: Rules) -> Iterable[str]:
    """A large gang fills one domain after another, so while many are to come, the latest members stand for all."""
    placed, size = state.of(Rosters).anchored.get(gang_of(state.pods[pod.uid]), Anchored()), len(rules.members)
    return rules.members if (size - placed.count) * size <= _MOST_LOOKS else placed.latest


def _rules(cycle: CycleState, pod: Pod) -> Rules | None:
    entry = cycle.state.pods.get(pod.uid) if cycle.state.gangs else None
    return Rules.of(cycle, entry) if entry and gang_of(entry) in cycle.state.gangs else None
