"""A gang's members and the nodes, each sorted into classes that no filter can tell apart. One of each is tried."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import ALL_ROWS
from shim.cache.pod_info import PodInfo, requests_of
from shim.cache.state import State
from shim.framework.coupling import CoupledPlugin, Coupling
from shim.framework.cycle import Confirmed, CycleState
from shim.framework.domains import Domain
from shim.framework.evaluator import NodeEvaluator, confined, confirm, pre_filter
from shim.framework.flavors import PodFlavor
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.planner import quota
from shim.planner.assignment import AllocationRequest

MOST_SHAPES = 32


class Shape(NamedTuple):
    members: list[PodInfo]
    group: str
    pod: Pod
    """The last to be placed, as plugins see it. Once a member is placed, its own claims tie it to that node."""
    nodes: Mask
    """Those of its domain that might take it."""
    flavors: list[PodFlavor]
    ordered: bool = False
    """It matters whether it is placed before or after some other member."""


def filters_of(evaluator: NodeEvaluator, cycle: CycleState, pod: Pod) -> list[NodePlugin]:
    """The plugins that may keep it off a node that has room."""
    profile = evaluator.profile
    return [
        plugin
        for plugin in profile.active(cycle, pod)
        if isinstance(plugin, CoupledPlugin) or plugin in profile.confirming or any(plugin.filter(cycle, pod))
    ]


def _coupling(plugin: NodePlugin, cycle: CycleState, pod: Pod) -> Coupling:
    if isinstance(plugin, CoupledPlugin):
        return plugin.coupling(cycle, pod)
    return Coupling([np.arange(cycle.state.nodes.size)])


def shapes_of(evaluator: NodeEvaluator, state: State, request: AllocationRequest, domain: Domain) -> list[Shape]:
    """Labels that no rule reads, such as a Job's index, do not tell members apart."""
    profile, cycle = evaluator.profile, evaluator.cycle(state)
    members = [member for member in request.members if not quota.rejection(state.quotas, member)]
    pods = {profile.signature(state, member.pod): confined(state, member.pod) for member in members}
    verdicts, keys, awaited = dict[Hashable, Hashable](), set[str](), {}
    for signature, pod in pods.items():
        evaluator.check_time()
        plugins = filters_of(evaluator, cycle, pod)
        couplings = [_coupling(plugin, cycle, pod) for plugin in plugins]
        awaited[signature] = {selector for each in couplings for selector in each.ordered_with}
        selectors = awaited[signature].union(*(each.repelled_by for each in couplings))
        keys.update(requirement.key for selector in selectors for requirement in selector.requirements)
        results = (result for plugin in plugins for result in plugin.filter(cycle, pod))
        seen = (
            *(plugin.shape(cycle, pod) for plugin in plugins),
            *(np.packbits(each.nodes).tobytes() for each in results),
        )
        verdicts[signature] = pre_filter(cycle, pod, profile.active(cycle, pod)) or seen

    def likeness(member: PodInfo) -> Hashable:
        pod = member.pod
        return (
            (
                request.group_of(member),
                member.app,
                id(domain.nodes.get(pod.uid)),
                verdicts[profile.signature(state, pod)],
            ),
            pod.signature,
            frozenset(label for label in pod.labels.items() if label[0] in keys),
        )

    shapes = []
    for alike in grouped((likeness(member), member) for member in members).values():
        first = alike[0]
        if not isinstance(verdicts[profile.signature(state, first.pod)], str):  # or else it fits nowhere
            nodes = evaluator.suitable(state, first.pod) & domain.nodes.get(first.pod.uid, True)
            flavors = quota.flavors(evaluator, state, first)
            shapes.append(Shape(alike, request.group_of(first), confined(state, alike[-1].pod), nodes, flavors))
    if len(shapes) > MOST_SHAPES:
        return shapes
    shapes, ordered = [each._replace(nodes=_confirmed(evaluator, state, each)) for each in shapes], set[int]()
    for place, shape in enumerate(shapes):
        for selector in awaited[profile.signature(state, shape.members[0].pod)]:
            evaluator.check_time()
            if peers := {other for other, each in enumerate(shapes) if selector.matches(each.pod.labels)}:
                ordered |= {place, *peers}
    return [shape._replace(ordered=place in ordered) for place, shape in enumerate(shapes)]


def _confirmed(evaluator: NodeEvaluator, state: State, shape: Shape) -> Mask:
    """Without the nodes that a costly check refuses as they are now."""
    active = filters_of(evaluator, evaluator.cycle(state), shape.pod)
    plugins = [plugin for plugin in active if plugin in evaluator.profile.confirming]
    nodes: Mask = shape.nodes & state.nodes.free.cover(shape.pod.signature.requests, ALL_ROWS)
    for row in np.flatnonzero(nodes).tolist() if plugins else ():
        nodes[row] = isinstance(confirm(evaluator.cycle(state), shape.pod, plugins, state.nodes.at(row)), Confirmed)
    return nodes


def node_classes(evaluator: NodeEvaluator, state: State, shapes: list[Shape]) -> NDArray[np.intp]:
    """By row, a number that interchangeable nodes share. It is below the number of rows."""
    classes = np.zeros(state.nodes.size, np.intp)
    for column in _columns(evaluator, state, shapes):
        evaluator.check_time()
        codes = np.unique(column, return_inverse=True)[1]
        classes = np.unique(classes * len(classes) + codes, return_inverse=True)[1]
    return classes


def _columns(evaluator: NodeEvaluator, state: State, shapes: list[Shape]) -> Iterator[NDArray[Any]]:
    cycle = evaluator.cycle(state)
    for resource, size in requests_of(member for shape in shapes for member in shape.members).items():
        yield state.nodes.free[resource].clip(0, min(size, np.iinfo(np.int64).max))
    for shape in shapes:
        yield shape.nodes
        yield from (flavor.nodes for flavor in shape.flavors)
        for plugin in filters_of(evaluator, cycle, shape.pod):
            yield from (result.nodes for result in plugin.filter(cycle, shape.pod))
            yield from _coupling(plugin, cycle, shape.pod).columns
