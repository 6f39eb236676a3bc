"""After a search has found no victims: which pod is in the way, by which law, and which setting would change that."""

from itertools import islice

import numpy as np

from shim.cache.guarantees import judged_by
from shim.cache.pod_info import HELD, PLACED, PodInfo
from shim.framework.node_attributes import Mask
from shim.planner.preemption.blockers import MOST_BLOCKERS
from shim.planner.preemption.evaluator import PreemptionEvaluator
from shim.planner.preemption.laws import Law, Obstacle
from shim.planner.preemption.victim_set import NO_CURE, VictimSet

_NODES_LOOKED_AT = 16
_PODS_LOOKED_AT = 128
_TOO_MANY = Obstacle(
    Law.TOO_MANY, f"is one of over {MOST_BLOCKERS} on other nodes that are in the way, which is too many"
)
_CURED_BY_RECLAIM = (Law.HIGHER_PRIORITY, Law.PARTLY_BORROWED)


def chief_obstacle(
    search: PreemptionEvaluator, pod: PodInfo, resolvable: Mask, only_overdue: bool
) -> tuple[PodInfo, Obstacle] | None:
    """Among the pods that hold what it lacks, on a sample of its nodes or under its limit."""
    state, requests, found = search.laws.state, pod.pod.signature.requests, []
    limit_gaps, rows = search.limit_gaps(state, search.laws.wanted), np.flatnonzero(resolvable)
    overdue = (state.nodes.by_name[entry.node] for entry in state.leaving.values() if entry.overdue)
    nodes = list(islice((each for each in overdue if resolvable[each.row]), _NODES_LOOKED_AT))
    if not only_overdue:
        nodes += [state.nodes.at(row) for row in rows[:: len(rows) // _NODES_LOOKED_AT + 1].tolist()]
        for gap in limit_gaps:
            counted = list(islice(search.counted_by(gap), _PODS_LOOKED_AT))
            found += _obstacles(search, counted, search.short(limit_gaps))
    for node in nodes:
        if crowd := search.too_many_blockers(state, pod, node.name):
            found.append((_TOO_MANY, crowd[0][0].pod.key, crowd[0][0]))
            continue
        gaps = search.node_gaps(state, node.name, requests)
        if len(found) < _PODS_LOOKED_AT and (remote := search.blockers(state, [(pod, node.name)])):
            found += _obstacles(search, remote[:_PODS_LOOKED_AT], search.short(gaps))
        lacks = search.lacks(state, [(pod, node.name)]) if len(found) < _PODS_LOOKED_AT else []
        for lack in lacks:
            found += _obstacles(search, lack.holders, search.short(search.device_gaps(state, [(pod, node.name)])))
        if len(found) < _PODS_LOOKED_AT and (gaps or not (limit_gaps or lacks)):
            pods = node.entries.values()
            holders = [each for each in pods if not gaps or any(each.pod.signature.request(r) for _, r in gaps)]
            found += _obstacles(search, holders, search.short(gaps))
    obstacle, _, entry = min(found, key=lambda each: each[:2], default=(None, "", None))
    if entry and obstacle and obstacle.law in _CURED_BY_RECLAIM and (also := search.units.budget_obstacle(entry)):
        obstacle = obstacle._replace(text=f"{obstacle.text}, but it {also.text}")
    return (entry, obstacle) if entry and obstacle else None


def _obstacles(
    search: PreemptionEvaluator, pods: list[PodInfo], short: frozenset[str]
) -> list[tuple[Obstacle, str, PodInfo]]:
    """Takes all that it may, as a plan would, and notes what stops it at each of the others."""
    laws, victims, found, taken = search.laws, VictimSet(search.laws), [], set[str]()
    for entry in sorted(
        (each for each in pods if each.status in PLACED and not each.departing), key=lambda each: each.pod.key
    ):
        obstacle = laws.obstacle(entry)
        if obstacle is None and entry.pod.uid not in taken:
            obstacle = Obstacle(Law.GANG, f"is needed by its gang {entry.gang}, of which another member is protected")
            for unit in reversed(search.units.holding([entry])):
                victims.add(unit)
                if (obstacle := victims.obstacle(short)) is None:
                    taken.update(each.pod.uid for each in unit.pods)
                    break
                victims.remove(unit)
        own = entry.app and laws.state.quotas.apps[entry.app].queue.path == laws.app.queue.path
        spared_inside = own and obstacle and obstacle.law is Law.MIN_RUN_TIME  # no guarantee has a say there
        if obstacle and not (entry.overdue or spared_inside or _borrows(search, entry, short)):
            obstacle = max(obstacle, Obstacle(Law.GUARANTEE, f"runs within its queue's guarantee; {NO_CURE}"))
        if obstacle:
            found.append((obstacle, entry.pod.key, entry))
    return found


def _borrows(search: PreemptionEvaluator, entry: PodInfo, short: frozenset[str]) -> bool:
    """No setting helps against a pod that does not, so none is suggested."""
    quotas = search.laws.state.quotas
    app = quotas.apps.get(entry.app)
    named = [r for r, _ in judged_by(app.queue, quotas.cost(entry)) if r in short] if app else []
    return not (app and named) or any(
        quotas.lasting(app.queue.path, r, without=HELD) > app.queue.guaranteed[r] for r in named
    )
