"""Devices that claims lack. Unlike a gap in requests, only their plugin can say what would free them."""

from itertools import accumulate
from typing import NamedTuple

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.claiming import Shortage, claiming_plugins
from shim.framework.evaluator import NodeEvaluator
from shim.model.grouping import grouped
from shim.planner.preemption.placements import Placement


class Lack(NamedTuple):
    node: str
    resources: frozenset[str]
    holders: list[PodInfo]
    fewest: int
    """So many of them at least must leave. More than there are, if all of them would not do."""


def lacks(evaluator: NodeEvaluator, state: State, placement: Placement) -> list[Lack]:
    found = []
    for node, members in grouped((node, member) for member, node in placement).items():
        pods, info = [each.pod for each in members], state.nodes.by_name[node]
        for plugin in claiming_plugins(evaluator, state, members):
            if shortage := plugin.shortage(evaluator.cycle(state), pods, info):
                found.append(_lack(state, node, shortage))
    return found


def _lack(state: State, node: str, shortage: Shortage) -> Lack:
    holders = [entry for entry in map(state.pods.get, shortage.holders) if entry and entry.node]
    freed = accumulate(sorted((shortage.holders[each.pod.uid] for each in holders), reverse=True))
    return Lack(node, shortage.resources, holders, 1 + sum(each < shortage.lacking for each in freed))


def sharers(state: State, victims: list[PodInfo]) -> list[PodInfo]:
    """The other pods that use their claims, and so would take over the charge."""
    gone, claims = {each.pod.uid for each in victims}, state.quotas.payers.claims
    shared = filter(None, (claims.get(claim.key) for victim in victims for claim in victim.claims))
    return [entry for each in shared for uid, entry in each.users.items() if uid not in gone and not entry.departing]
