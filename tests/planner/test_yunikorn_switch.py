"""Gangs that YuniKorn 1.6 to 1.9 had in flight when it was stopped."""

import pytest

from shim.model import membership
from shim.planner.decisions import Bind
from shim.sandbox.objects import pod
from tests.planner.builders import driver, executors, nodes
from tests.queues.files import file, queue, rule

SUE = {membership.USER_LABEL: "sue"}
BY_USER = file(queue("sue", submitacl="sue"), root={}, rules=[rule("user")])


def placeholder(first, group, number, node):
    """As YuniKorn writes one: it does not name the user."""
    declared = first["metadata"]["annotations"]
    notes = {key: declared[key] for key in declared.keys() & {membership.TASK_GROUPS, membership.GANG_PARAMETERS}}
    notes |= {"internal.yunikorn.apache.org/placeholder": "true", membership.TASK_GROUP_NAME: group}
    return pod(f"tg-{group}-{number}", 1, labels={membership.APP_ID: "job"}, annotations=notes, nodeName=node)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("bound", range(4))
def test_a_gang_keeps_its_room_and_its_user_however_many_placeholders_were_bound(start, bound, restarts):
    first, machines = driver("job", 2, labels=SUE), nodes(3)
    hosts = [each["metadata"]["name"] for each in machines[:bound]] + [None] * 3
    held = [placeholder(first, group, n, hosts[n]) for n, group in enumerate(["executor", "driver", "executor"])]
    sim = start(*machines, first, *held, queues=BY_USER)
    sim.run(2)
    if restarts:
        sim.restart()
    sim.add(pod("rival", 1, labels=SUE))
    sim.run(2)
    assert sim.placements().keys() - sim.placeholders().keys() == {"job-driver"}
    assert sim.placeholders().items() >= {(f"tg-executor-{n}", hosts[n]) for n in (0, 2) if hosts[n]}
    assert [app.queue.path for app in sim.state.quotas.apps.values()] == ["root.sue"] * 2
    sim.add(*executors("job", 2, labels=SUE))
    assert len([each for each in sim.run() if isinstance(each, Bind) and each.replaces]) == 2
    assert (sim.placeholders(), sim.reasons()) == ({}, {"Unschedulable": 1})
