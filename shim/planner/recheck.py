"""Whether what was planned on one state still stands on a later one."""

from msgspec.structs import replace

from shim.cache.entry import ASSUMED, BOUND, PENDING, Entry
from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.planner.attempt import Placer
from shim.planner.decisions import Bind, Plan
from shim.planner.gang import Gang, read_gang
from shim.planner.judge import Judge
from shim.predicates import registry, topology
from shim.topology.admission import Refused, may_be_aligned


def revalidate(placer: Placer, plan: Plan, state: State) -> Plan | None:
    """The same placements, made again on a fresh state without a search. None for any other kind of plan."""
    binds = [each for each in plan.decisions if isinstance(each, Bind) and not each.replaces]
    if len(binds) != len(plan.state.touched) or len(binds) != len(plan.decisions):
        return None
    fresh, entries = state.fork(), [state.pods.get(bind.entry.pod.uid) for bind in binds]
    waiting = [entry for entry in entries if entry and entry.status in PENDING and not entry.leaving]
    if len(waiting) != len(binds):
        return None
    for gang in {bind.entry.gang for bind in binds if bind.entry.gang}:
        if _standing(read_gang(state, gang)) != _standing(read_gang(plan.base, gang)):
            return None
    fresh.lift(entry for entry in waiting if entry.node)
    revalidated = Plan(state, fresh, [])
    for entry, bind in zip(waiting, binds, strict=True):
        seated = placer.seat_on(fresh, entry, bind.entry.node)
        if seated is None:
            return None
        revalidated.decisions.append(replace(bind, entry=seated))
    return revalidated


def _standing(gang: Gang) -> object:
    return gang.minimum, gang.shortfall(gang.placed)


def objection(judge: Judge, state: State, entry: Entry) -> str:
    """Why an assumed pod's binding must not be sent after all: what its kubelet would check, as things now stand."""
    info, shape = state.nodes.by_name.get(entry.node), entry.pod.shape
    if info is None or info.node is None:
        return "the node is gone"
    view, allocatable = judge.view(state), info.node.allocatable
    if not registry.suitable(view, entry.pod)[info.row]:
        return "the node's labels or taints have changed"
    short = [name for name, _ in shape.requests if info.used[name] > allocatable.get(name, 0)]
    replayed = may_be_aligned(shape.demand) and (info.node.report is not None or info.zones or info.refusal)
    if not (short or shape.ports or replayed):
        return ""
    ahead = _ahead_of(entry, info)
    for name in short:
        if sum(each.pod.shape.request(name) for each in (entry, *ahead.values())) > allocatable.get(name, 0):
            return f"the node no longer has enough {name}"
    if any(ours.collides(port) for each in ahead.values() for port in each.pod.shape.ports for ours in shape.ports):
        return "a host port has been taken"
    verdict = topology.verdict(view, replace(info, entries=ahead), shape.demand)
    if isinstance(verdict, Refused):
        return verdict.detail or verdict.reason
    prediction = verdict.allocation.to_annotation() if verdict and verdict.allocation.grants else ""
    return "" if prediction == entry.prediction else "the kubelet would now pick other CPUs or devices"


def _ahead_of(entry: Entry, info: NodeInfo) -> dict[str, Entry]:
    """The pods that the kubelet will have by then: those that are bound, and those that were assumed earlier."""
    ahead, earlier = {}, True
    for uid, each in info.entries.items():
        earlier = earlier and uid != entry.pod.uid
        if each.status is BOUND or (earlier and each.status is ASSUMED):
            ahead[uid] = each
    return ahead
