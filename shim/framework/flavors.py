"""The nodes that a pod could run on, divided by what it would cost its queues there."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from shim.cache.columns import ALL_ROWS
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import confined
from shim.framework.node_attributes import Mask, NodeIndex
from shim.framework.profile import profile_of
from shim.model.flavor_keys import Flavor, flavor_of, resource_of, split_key
from shim.model.placement import Placement
from shim.model.selectors import Requirement, Selector
from shim.model.signature import PodSignature
from shim.model.sizing import Amounts


class PodFlavor(NamedTuple):
    cost: Amounts
    nodes: Mask
    """Those that could take the pod if they were empty. There are none if only an autoscaler could bring one."""


def pod_flavors(index: NodeIndex, state: State, entry: PodInfo) -> list[PodFlavor]:
    """At least one, or none at all if its queues tell no nodes apart for what it requests."""
    quotas, demand = state.quotas, dict(entry.demand)
    keys = tuple(key for key in quotas.apps[entry.app].flavor_keys if demand.get(resource_of(key)))
    if not keys:
        return []
    index.follow(state.nodes)
    signature, waiting = confined(state, entry.pod).signature, entry.unassigned()
    divide = partial(_divided, index, state, keys, signature)
    flavors = index.memo(("flavors", keys, signature.placement, signature.requests), divide)
    return [PodFlavor(quotas.cost(waiting, flavor), nodes) for flavor, nodes in flavors.items()]


def _divided(index: NodeIndex, state: State, keys: tuple[str, ...], signature: PodSignature) -> dict[Flavor, Mask]:
    placement, column = signature.placement, index.coded(("flavor", keys), lambda node: flavor_of(keys, node.labels))
    usable = profile_of(state).suitable(index, placement) & state.nodes.allocatable.cover(signature.requests, ALL_ROWS)
    masks = {flavor: column.codes == code for code, flavor in enumerate(column.values) if flavor is not None}
    found = {flavor: masks[flavor] & usable for flavor in sorted(masks) if (masks[flavor] & usable).any()}
    # An autoscaler may bring a model that is scaled to zero or, if no node suits the pod, any that it accepts.
    present = {key for flavor, nodes in masks.items() if nodes.any() for key in flavor} if found else set()
    accepts = partial(_accepts, _alternatives(placement))
    absent: list[Flavor] = [(key,) for key in keys if key not in present and accepts(*split_key(key)[1:])]
    if not found and (not absent or all(accepts(split_key(key).label, None) for key in keys)):
        absent.append(())
    return found | {flavor: np.zeros_like(usable) for flavor in absent}


@lru_cache(maxsize=128)
def required_flavor(keys: tuple[str, ...], placement: Placement) -> Flavor:
    """The keys that count on every node that the pod accepts, whatever nodes there are."""
    alternatives = _alternatives(placement)
    labels = [{one.key: one.values[0] for one in each.requirements if _is_exact(one)} for each in alternatives]
    return tuple(key for key in keys if all(flavor_of((key,), each) for each in labels))


def _is_exact(requirement: Requirement) -> bool:
    return requirement.operator == "In" and len(requirement.values) == 1


def _accepts(alternatives: list[Selector], label: str, value: str | None) -> bool:
    """Could it run on a node with that value of the label, given the right other labels?"""
    return any(all(one.accepts(value) for one in each.requirements if one.key == label) for each in alternatives)


def _alternatives(placement: Placement) -> list[Selector]:
    return [placement.selector & term.labels for term in placement.required or ()] or [placement.selector]
