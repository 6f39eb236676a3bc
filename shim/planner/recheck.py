"""Whether what was planned on one state still stands on a later one."""

from msgspec.structs import replace

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ASSUMED, BOUND, PENDING, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import Gang, read_gang
from shim.numa.admission import Refused, may_be_aligned
from shim.planner.actions.attempt import Allocator
from shim.planner.decisions import Bind, Plan
from shim.predicates import registry, topology


def revalidate(allocator: Allocator, plan: Plan, state: State) -> Plan | None:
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
    fresh.unassign(entry for entry in waiting if entry.node)
    revalidated = Plan(state, fresh, [])
    for entry, bind in zip(waiting, binds, strict=True):
        seated = allocator.allocate_on(fresh, entry, bind.entry.node)
        if seated is None:
            return None
        revalidated.decisions.append(replace(bind, entry=seated))
    return revalidated


def _standing(gang: Gang) -> object:
    return gang.minimum, gang.shortfall(gang.placed)


def pre_bind_check(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> str:
    """Why an assumed pod's binding must not be sent after all: what its kubelet would check, as things now stand."""
    info, signature = state.nodes.by_name.get(entry.node), entry.pod.signature
    if info is None or info.node is None:
        return "the node is gone"
    cycle, allocatable = evaluator.cycle(state), info.node.allocatable
    if not registry.suitable(cycle, entry.pod)[info.row]:
        return "the node's labels or taints have changed"
    short = [name for name, _ in signature.requests if info.used[name] > allocatable.get(name, 0)]
    replayed = may_be_aligned(signature.numa_request) and (info.node.report is not None or info.zones or info.refusal)
    if not (short or signature.ports or replayed):
        return ""
    ahead = _ahead_of(entry, info)
    for name in short:
        if sum(each.pod.signature.request(name) for each in (entry, *ahead.values())) > allocatable.get(name, 0):
            return f"the node no longer has enough {name}"
    if any(
        ours.collides(port) for each in ahead.values() for port in each.pod.signature.ports for ours in signature.ports
    ):
        return "a host port has been taken"
    verdict = topology.verdict(cycle, replace(info, entries=ahead), signature.numa_request)
    if isinstance(verdict, Refused):
        return verdict.detail or verdict.reason
    prediction = verdict.allocation.to_annotation() if verdict and verdict.allocation.grants else ""
    return "" if prediction == entry.prediction else "the kubelet would now pick other CPUs or devices"


def _ahead_of(entry: PodInfo, info: NodeInfo) -> dict[str, PodInfo]:
    """The pods that the kubelet will have by then: those that are bound, and those that were assumed earlier."""
    ahead, earlier = {}, True
    for uid, each in info.entries.items():
        earlier = earlier and uid != entry.pod.uid
        if each.status is BOUND or (earlier and each.status is ASSUMED):
            ahead[uid] = each
    return ahead
