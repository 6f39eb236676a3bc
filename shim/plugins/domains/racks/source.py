"""The domains in which a gang is tried: its best layouts rank by rank, and then all that its required level allows."""

from collections.abc import Iterator, Sequence

import numpy as np

from shim.cache.pod_info import PodInfo
from shim.framework.cycle import CycleState
from shim.framework.domains import ANYWHERE, Domain, DomainRequest
from shim.framework.evaluator import confined
from shim.framework.profile import profile_of
from shim.plugins.domains.racks.layout import Layout, Shape, large_enough, layouts, of_scope, shapes_of
from shim.plugins.domains.racks.rules import Rules, anchors
from shim.plugins.domains.racks.tree import Tree


def rack_domains(cycle: CycleState, request: DomainRequest) -> Iterator[Domain]:
    rules, state = Rules.of(cycle, request.needed[0]), cycle.state
    if not rules.tree.levels:
        yield ANYWHERE
        return
    shapes = shapes_of(cycle, rules, request.needed, request.within)
    cycle.check_time()
    # Where most of the gang is placed, the score takes each of the others back to its neighbours.
    if not request.preempting and len(request.needed) > sum(1 for _ in anchors(state, rules.members)):
        yield from _guesses(cycle, rules, request, shapes)
    scopes = dict.fromkeys(scope for each in shapes for scope in rules.members[each.members[0].pod.uid].scopes)
    undecided = [scope for scope in scopes if not any(anchors(state, scope.uids))]
    if not undecided:
        yield ANYWHERE
        return
    # The filter holds every scope to the domain of its first member. Only the largest is tried in each domain.
    scope, tree = max(undecided, key=lambda each: len(each.uids)), rules.tree
    its, codes = of_scope(rules, scope, shapes), tree.codes[scope.level]
    room = tree.sums(scope.level, its[0].room(state.nodes.free) * tree.labelled(scope.level))
    possible = large_enough(tree, scope.level, its, state.nodes.allocatable if request.preempting else state.nodes.free)
    in_order = [each for each in np.argsort(-room if request.preempting else room, stable=True) if possible[each]]
    for code in in_order:
        yield Domain(dict.fromkeys(scope.uids, codes == code))
    if not (in_order or request.preempting):  # the message then says how far the roomiest went
        yield Domain(dict.fromkeys(scope.uids, codes == room.argmax()), guess=True)


def _guesses(cycle: CycleState, rules: Rules, request: DomainRequest, shapes: list[Shape]) -> Iterator[Domain]:
    """With room for the spare members too, if there is any. One to a node suits host ports and anti-affinity."""
    everybody: Sequence[PodInfo] = [*request.needed, *request.spare]
    choices = [shapes_of(cycle, rules, everybody, request.within), shapes] if request.spare else [shapes]
    tried = list[Layout]()
    for choice in choices:
        feasible = [_filtered(cycle, shape) for shape in choice]
        for one_a_node in (False, True):
            for layout in layouts(cycle, rules, feasible, one_a_node):
                if layout not in tried:
                    tried.append(layout)
                    yield _as_domain(rules.tree, layout)


def _filtered(cycle: CycleState, shape: Shape) -> Shape:
    """Without the nodes that its first member cannot use now."""
    pod, nodes = confined(cycle.state, shape.members[0].pod), shape.nodes
    for plugin in profile_of(cycle.state).active(cycle, pod):
        for result in plugin.filter(cycle, pod):
            nodes = nodes & ~result.nodes
    return shape._replace(nodes=nodes)


def _as_domain(tree: Tree, layout: Layout) -> Domain:
    leaves = tree.codes[-1]
    codes = leaves[list(layout.values())].tolist()
    masks = {code: leaves == code for code in set(codes)}
    return Domain({uid: masks[code] for uid, code in zip(layout, codes, strict=True)}, guess=True)
