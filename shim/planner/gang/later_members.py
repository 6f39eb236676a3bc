"""A gang that is placed: its later members take the room of its placeholders, and the rest go one by one."""

from functools import reduce
from operator import or_

from shim.cache.pod_info import ASSUMED, BOUND, PENDING, RESERVED, PodInfo, Vacancy, requests_of
from shim.cache.vacancies import vacancy_like
from shim.framework.gang import is_placeholder
from shim.planner.allocator import allocate
from shim.planner.assignment import AllocationRequest, Assignment
from shim.planner.decisions import Bind, ClusterEvent, Outcome, RequeueHint, Wait
from shim.planner.gang.replacement import outgrows, replace_one, without
from shim.planner.gang.step import GangStep
from shim.planner.status.fit_error import fit_error


def place_later_members(step: GangStep) -> Outcome:
    gang, placeholders, deadline = step.gang, step.gang.placeholders, step.deadline
    step.timers.replacements &= {member.pod.uid for member in gang.members if member.status is not BOUND}
    if not gang.shortfall(entry for entry in step.placed if entry.status is BOUND):
        step.timers.was_whole = True
    if deadline is not None and step.now >= deadline:
        step.delete(placeholders, f"they were not used within {gang.timeout:g} s")
        placeholders = []
    step.delete([each for each in placeholders if each.status in PENDING], "the gang is placed without them")
    outcomes = [_fill(step, group, [e for e in placeholders if gang.group_of(e) == group]) for group in gang.minimum]
    step.extra_members |= {e.pod.uid for e in step.pending if gang.group_of(e) not in gang.minimum}
    step.delete([e for e in placeholders if gang.group_of(e) not in gang.minimum], "their task group is gone")
    step.extra_members -= {each.pod.uid for each in gang.placeholders}
    if placeholders and deadline is not None:
        _free_resource_quota(step, placeholders, deadline)
    hints = [each.hint for each in outcomes if each.hint and each.waits]
    if hints[1:]:  # one hint can weigh only one request against the quota
        hints.append(RequeueHint.on(ClusterEvent.QUEUE_USAGE))
    return Outcome(waits=[wait for each in outcomes for wait in each.waits], hint=reduce(or_, hints, RequeueHint()))


def _fill(step: GangStep, group: str, placeholders: list[PodInfo]) -> Outcome:
    gang, state = step.gang, step.state
    bound = [each for each in placeholders if each.status is BOUND]
    coming = sum(each.status is ASSUMED for each in placeholders)
    members = [each for each in step.pending if gang.group_of(each) == group and not is_placeholder(each)]
    useful = gang.shortfall(each for each in step.placed if not is_placeholder(each))[group]
    step.delete(bound[useful:], "their task group has all its members")
    del bound[useful:]
    stuck: list[PodInfo] = []
    uncovered = useful - len(bound) - coming
    for member in members:
        has_placeholder = len(bound) + coming > len(stuck)
        # It replaces a member that has gone, or its bind failed after its placeholder had. So it goes first.
        is_missed = uncovered > 0 and (member.pod.uid in step.timers.replacements or not has_placeholder)
        if is_missed and not member.node and (assumed := allocate(step.evaluator, state, member)):
            step.decisions.append(Bind(assumed))
            uncovered -= 1
        elif not has_placeholder:
            step.extra_members.add(member.pod.uid)
            uncovered -= is_missed
        elif bound and (bind := replace_one(step.evaluator, state, member, bound)):
            step.decisions.append(bind)
            step.timers.replacements.add(member.pod.uid)
        elif bound and outgrows(member, bound[0]):
            step.delete(bound, f"{member.pod.name} asks for more than its task group's minResource")
            bound.clear()
            step.extra_members.update(each.pod.uid for each in (*stuck, member))
            stuck.clear()
        else:
            stuck.append(member)
    if not (stuck and bound):
        return Outcome(hint=RequeueHint())
    trial, request = without(state, bound[0]), AllocationRequest(tuple(stuck), {"": 1})
    error = fit_error(step.evaluator, trial, request, Assignment(trial, [], stuck[0]))
    hint = error.hint | RequeueHint(nodes=frozenset(each.node for each in bound))
    return Outcome(waits=[Wait(each, error.reason, error.message, error.excess) for each in stuck], hint=hint)


def _free_resource_quota(step: GangStep, placeholders: list[PodInfo], until: float) -> None:
    """The API server would refuse members while their placeholders use up the quota. Vacancies use none."""
    state, key = step.state, step.gang.key
    unused = [entry for each in placeholders if (entry := state.pods[each.pod.uid]).status is BOUND]
    unused = [each for each in unused if not each.leaving]
    if not (state.keeps_vacancies and unused) or any(each.status is ASSUMED for each in step.placed):
        return
    wanted = requests_of(unused)
    for quota in state.listers.resource_quotas_in(key.namespace):
        if any(wanted[resource] > max(left, 0) for resource, left in quota.left):
            step.delete(unused, f"ResourceQuota {quota.key} has no room for both them and the members")
            for each in unused:
                state.put(vacancy_like(each, Vacancy(key, until=until)).at(each.node, RESERVED))
            return
