"""A gang that lacks members which do not exist: it waits, or asks for placeholders."""

from collections import Counter
from itertools import islice

from shim.cache.pod_info import PodInfo
from shim.framework.gang import is_placeholder
from shim.planner import quota
from shim.planner.decisions import (
    QUOTA_EXCEEDED,
    REJECTED,
    UNSCHEDULABLE,
    WAITING_FOR_GANG,
    CreatePlaceholders,
    Outcome,
    RequeueHint,
)
from shim.planner.gang.allowance import PlaceholderAllowance, room_for
from shim.planner.gang.placeholders import oversized, placeholders_for
from shim.planner.gang.step import GangStep

SETTLE_SECONDS = 1.0
"""A controller creates a gang's pods within moments of each other. Those need no placeholders."""
ASK_AGAIN_SECONDS = 30.0
ALLOWANCE_SECONDS = 5.0
"""No event says that other gangs' placeholders have been placed."""

_STAND_IN = "placeholders will stand in for the rest"
_CROWDED = "it gets placeholders when there is room for them, or when fewer wait in its namespace"
_TOO_LARGE = "it gets all its placeholders once the cluster is large enough for them"


def await_members(step: GangStep, absent: Counter[str], allowance: PlaceholderAllowance) -> Outcome:
    gang, timers, now = step.gang, step.timers, step.now
    message = too_few(step, absent)
    real = [member for member in step.pending if not is_placeholder(member)]
    if not (gang.declarer and real):
        return step.wait(WAITING_FOR_GANG, message)
    if refusal := _refusal(step, gang.declarer):
        return step.wait(*refusal)
    settled = timers.settled_at(len(real), now, SETTLE_SECONDS * step.settings.honour_delays)
    if timers.asked is None and now < settled:
        return step.wait(WAITING_FOR_GANG, f"{message}; {_STAND_IN}", RequeueHint(at=settled))
    if why := oversized(gang, step.settings.placeholders):
        timers.start_timer(now)
        return step.wait(WAITING_FOR_GANG, f"{message}; {why}")
    due = RequeueHint(at=_ask_for_placeholders(step, gang.declarer, absent, allowance))
    step.awaited = timers.grant.placeholders
    if timers.grant.too_large:
        return step.wait(UNSCHEDULABLE, f"{message}; {_TOO_LARGE}", due)
    return step.wait(WAITING_FOR_GANG, f"{message}; {_STAND_IN if step.awaited else _CROWDED}", due)


def too_few(step: GangStep, absent: Counter[str]) -> str:
    total = sum(step.gang.minimum.values())
    return f"only {total - absent.total()} of the {total} pods that the gang needs exist"


def _ask_for_placeholders(
    step: GangStep, declarer: PodInfo, absent: Counter[str], allowance: PlaceholderAllowance
) -> float:
    """Returns when to look again."""
    gang, timers, now = step.gang, step.timers, step.now
    if timers.asked is not None and now < timers.asked + ASK_AGAIN_SECONDS:
        return timers.asked + ASK_AGAIN_SECONDS
    unplaced = Counter(gang.group_of(each) for each in step.pending if is_placeholder(each))
    if timers.asked is not None and unplaced.total() < timers.grant.placeholders:
        timers.start_timer(now)  # they cannot be created, which must not hold a Soft gang up for ever
    timers.grant = allowance.grant(step.state, gang, step.priority, absent + unplaced)
    due = now + ALLOWANCE_SECONDS
    if (more := timers.grant.placeholders - unplaced.total()) > 0:
        quotas = step.state.listers.resource_quotas_in(gang.key.namespace)
        manifests = islice(placeholders_for(gang, absent, step.settings.placeholders, quotas), more)
        step.decisions.append(CreatePlaceholders(declarer, tuple(manifests)))
        timers.asked, due = now, now + ASK_AGAIN_SECONDS
    if more < absent.total() and room_for(gang, absent, step.state.nodes.free):
        timers.start_timer(now)  # a part of it would fit
    return due


def _refusal(step: GangStep, declarer: PodInfo) -> tuple[str, str] | None:
    """A gang that can never run gets no placeholders."""
    if rejected := quota.rejection(step.state.quotas, declarer):
        return REJECTED, rejected
    app = step.state.quotas.apps[declarer.app]
    broken = quota.beyond_reach(app, step.gang.declared(app.flavor_keys))
    return (QUOTA_EXCEEDED, broken.message) if broken else None
