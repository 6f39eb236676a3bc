"""How well a gang is placed, or how near it is to fitting, for `shim explain` and the dashboard."""

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import Gang
from shim.plugins.domains.racks.layout import layouts, shapes_of
from shim.plugins.domains.racks.rules import Rules


class Spread(Struct, frozen=True, tag_field="kind", tag="placed"):
    level: str
    used: int
    fewest: int
    """Were the gang placed again now, with its own room free."""

    @property
    def summary(self) -> str:
        return f"uses {self.used:,}, fewest possible {self.fewest:,}"


class Roomiest(Struct, frozen=True, tag_field="kind", tag="waiting"):
    level: str
    roomiest: str
    room: int
    members: int
    """Those of the gang's largest shape."""

    @property
    def summary(self) -> str:
        return (
            f"the roomiest is {self.roomiest}, with room for {min(self.room, self.members):,} of {self.members:,} pods"
        )


def report(evaluator: NodeEvaluator, state: State, gang: Gang) -> list[Spread] | list[Roomiest]:
    """An item for each level."""
    rules, placed = Rules.of(evaluator.cycle(state), gang.members[0]), gang.placed
    if not (rules.tree.levels and state.nodes.count and (placed or gang.pending)):
        return []
    without = state.fork()
    without.unassign(each for each in (*placed, *gang.pending) if each.node)
    if placed and not (gang.pending and gang.shortfall(placed)):
        return _spread(evaluator, without, rules, placed)
    tree, shape = rules.tree, shapes_of(evaluator.cycle(without), rules, [*placed, *gang.pending])[0]
    found = []
    for level, label in enumerate(tree.levels):
        room = tree.sums(level, shape.room(without.nodes.free) * tree.labelled(level))
        if room.any():
            name = tree.name(level, int(tree.firsts[level][room.argmax()]))
            found.append(Roomiest(label, name, int(room.max()), len(shape.members)))
    return found


def _spread(evaluator: NodeEvaluator, without: State, rules: Rules, placed: list[PodInfo]) -> list[Spread]:
    tree, cycle = rules.tree, evaluator.cycle(without)
    rows = {each.pod.uid: info.row for each in placed if (info := without.nodes.by_name.get(each.node))}
    used = tree.spread(list(rows.values()))
    others = layouts(cycle, rules, shapes_of(cycle, rules, placed))
    fewest = min([used, *(tree.spread(list((rows | layout).values())) for layout in others)])
    return [Spread(*each) for each in zip(tree.levels, used, fewest, strict=True)]
