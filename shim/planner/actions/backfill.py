"""Reservations with a start time, and the pods that may use their room until then: EASY backfill, by leaf queue."""

import math
from collections import Counter

from msgspec.structs import replace

from shim.cache.fair_share import goes_before
from shim.cache.pod_info import RESERVED, PodInfo, requests_of
from shim.cache.run_times import expected_end, run_time
from shim.cache.state import State
from shim.model.grouping import grouped
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.actions.reserve import yield_to_seniors
from shim.planner.allocator import allocate_on
from shim.planner.assignment import assign, one_of_each
from shim.planner.decisions import Bind, ClusterEvent, Outcome, RequeueHint
from shim.planner.reservations import WAIT_FOR_JOBS, claimants, restore_holds
from shim.planner.start_time import Start, earliest_start


def backfill(attempt: Attempt) -> Outcome | None:
    """On reserved room, if the pods end before the reservation starts, or leave it enough even then."""
    trial, request = attempt.trial, attempt.request
    if not (dated := grouped((hold.node, hold) for hold in trial.holds.values() if hold.starts_at)):
        return None
    app = trial.quotas.apps[request.leader.app]
    spared, limited = app.queue.min_run_time, quota.is_limited(app)  # while spared, nobody can hold it to its word
    end = attempt.now + max(spared, *(run_time(trial.quotas, each) or math.inf for each in request.members))
    overlapped = {node: _overlapped(attempt, holds, end) for node, holds in dated.items()}
    usable = [
        node
        for node, holds in dated.items()
        # A hold on a full node still has quota to lend.
        if (not overlapped[node] and any(quota.share_a_limit(trial.quotas, app, each) for each in holds))
        or (attempt.suits(node) and _has_room(attempt, node, holds, overlapped[node], end))
    ]
    if not usable:
        return None
    lifted, fork = [hold for node in usable for hold in dated[node]], trial.fork()
    fork.unassign(lifted)
    if (found := assign(attempt.evaluator, fork, request)).failed_pod:
        return None
    used = dict.fromkeys(entry.node for entry in found.placed)
    if not _start_on_time(attempt, found.state, [hold for node in used for hold in overlapped.get(node, ())]):
        return None
    if limited and not _keep_quota(attempt, found.state, [hold for node in usable for hold in overlapped[node]]):
        return None
    trial.adopt(found.state)
    attempt.commit([*found.placed, *lifted])
    return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])


def _overlapped(attempt: Attempt, holds: list[PodInfo], end: float) -> list[PodInfo]:
    """A pod without a run time cannot backfill, so it respects what is reserved by run times only in the last hour."""
    quotas, distant = attempt.trial.quotas, attempt.now + WAIT_FOR_JOBS if end == math.inf else math.inf
    return [
        hold for hold in holds if hold.starts_at < end and not (hold.starts_at > distant and run_time(quotas, hold))
    ]


def _has_room(attempt: Attempt, node: str, holds: list[PodInfo], overlapped: list[PodInfo], end: float) -> bool:
    """For one member, by totals: now, and when the reservations that it would overlap start."""
    nodes = attempt.trial.nodes
    row, rooms = nodes.by_name[node].row, [requests_of(holds)]
    if overlapped and end == math.inf:
        return False
    if overlapped:
        rooms.append(requests_of(_ended_by(attempt, attempt.trial, overlapped)))

    def fits(member: PodInfo, more: Counter[str]) -> bool:
        return all(size <= nodes.free[name].item(row) + more[name] for name, size in member.pod.signature.requests)

    return any(all(fits(member, more) for more in rooms) for member in one_of_each(attempt.request.members))


def _ended_by(attempt: Attempt, state: State, holds: list[PodInfo]) -> list[PodInfo]:
    """The pods that will have left these holds' nodes when the first of them starts."""
    start = min(hold.starts_at for hold in holds)
    entries = (each for node in {hold.node for hold in holds} for each in state.nodes.by_name[node].entries.values())
    return [entry for entry in entries if expected_end(state.quotas, entry, attempt.now) <= start]


def _start_on_time(attempt: Attempt, state: State, holds: list[PodInfo]) -> bool:
    future = state.fork()
    future.unassign(_ended_by(attempt, state, holds) if holds else ())
    return all(allocate_on(attempt.evaluator, future, hold.unassigned(), hold.node) for hold in holds)


def _keep_quota(attempt: Attempt, state: State, holds: list[PodInfo]) -> bool:
    """Will the limits that these share with the pods still admit them? That holds on whichever nodes the pods go."""
    quotas, future = attempt.trial.quotas, state.fork()
    sharing = [hold for hold in holds if quota.share_a_limit(quotas, quotas.apps[attempt.request.leader.app], hold)]
    future.unassign(_ended_by(attempt, state, sharing) if sharing else ())
    for hold in sharing:
        if not quota.admits(future.quotas, hold):
            return False
        future.put(hold)
    return True


def reserve_start(attempt: Attempt) -> Outcome | None:
    """In a leaf, the first job with a run time that does not fit reserves the earliest room. Others wait behind it."""
    request, quotas = attempt.request, attempt.trial.quotas
    if not (run_time(quotas, request.leader) and attempt.error.resolvable) or attempt.owed:
        return None
    if attempt.error.excess or not quota.may_run(quotas, quotas.apps[request.leader.app]):
        return _keep_start(attempt)
    yield_to_seniors(attempt, owed=False)
    if head := _head_of_line(attempt):
        attempt.state.unassign(attempt.holds)
        outcome = attempt.wait()
        return replace(outcome, hint=replace(outcome.hint or RequeueHint(), may_starve=False, behind=head.pod.uid))
    if (start := _start(attempt)) is None:
        return None
    holds = [replace(entry, status=RESERVED, starts_at=start.at) for entry in start.placed]
    if {(e.pod.uid, e.node, e.starts_at) for e in holds} != {(e.pod.uid, e.node, e.starts_at) for e in attempt.holds}:
        attempt.commit(holds)
    attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.SUITABLE_NODE}), at=start.at)
    return attempt.wait()


def _start(attempt: Attempt) -> Start | None:
    """Whoever loses a start time takes the next junior's in turn, which is many attempts for one pod's end."""
    evaluator, trial, request = attempt.evaluator, attempt.trial, attempt.request
    peers = [hold for hold in attempt.overridden if hold.starts_at and hold.priority == request.leader.priority]
    if peers and not request.may_displace:
        restore_holds(beside := trial.fork(), peers, [])
        if start := earliest_start(evaluator, beside, request, attempt.now):
            attempt.stop_overriding(peers)
            return start
    return earliest_start(evaluator, trial, request, attempt.now)


def _keep_start(attempt: Attempt) -> Outcome | None:
    """A reservation stands while its quota is lent to pods that will end in time."""
    trial, now = attempt.trial, attempt.now
    if (start := min((hold.starts_at for hold in attempt.holds), default=0.0)) <= now or attempt.reservation.awaited:
        return None
    future = trial.fork()
    future.unassign([entry for entry in trial.pods.values() if expected_end(trial.quotas, entry, now) <= start])
    if not all(allocate_on(attempt.evaluator, future, hold.unassigned(), hold.node) for hold in attempt.holds):
        return None
    attempt.hint |= RequeueHint(at=start)
    return attempt.wait()


def _head_of_line(attempt: Attempt) -> PodInfo | None:
    """A job of the same leaf that goes first, and has a start time on nodes which these pods could use."""
    trial, leader, apps = attempt.trial, attempt.request.leader, attempt.trial.quotas.apps
    leaf = apps[leader.app].queue.path
    holds = [hold for hold in trial.holds.values() if hold.starts_at and apps[hold.app].queue.path == leaf]
    if not holds:
        return None
    rivals = (each for each in claimants(trial, holds) if attempt.suits(each[0].node))
    return next((hold for hold, its in rivals if goes_before(trial, its, leader)), None)
