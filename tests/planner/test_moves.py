"""A waiting pod whose queue label changes."""

import pytest

from shim.model.membership import HOLD, QUEUE
from shim.planner.recheck import revalidate
from shim.sandbox.objects import node
from tests.planner.builders import cores, driver, gang, nodes, queued, replicas
from tests.queues.files import file, queue

PAUSED = {"queue.state": "paused"}


def move(sim, path, *names):
    for name in names:
        sim.patch(name, metadata={"labels": {QUEUE: f"root.{path}"}, "annotations": {QUEUE: None}})
    sim.run()


def queues_of(sim):
    return {sim.state.quotas.apps[entry.app].queue.path for entry in sim.state.pods.values()}


@pytest.mark.parametrize("app", ["", "job"])
@pytest.mark.parametrize("first", ["a", "misspelt"])
def test_it_moves_at_once_and_under_the_new_limit(start, app, first):
    queues = file(queue("a", properties=PAUSED), queue("b", max=cores(2)))
    sim = start(node("n1"), *replicas("p", 3, first, app=app), queues=queues)
    assert sim.placements() == {}
    move(sim, "b", "p-2", "p-1", "p-0")
    assert (queues_of(sim), len(sim.placements()), sim.reasons()) == ({"root.b"}, 2, {"QuotaExceeded": 1})
    sim.restart()
    assert queues_of(sim) == {"root.b"}


@pytest.mark.parametrize("app", ["", "job"])
def test_the_acl_of_the_new_queue_applies(start, app):
    queues = file(queue("a", submitacl="*", properties=PAUSED), queue("b", submitacl="sue"), root={})
    sim = start(node("n1"), queued("p", "a", app=app, user="eve"), queues=queues)
    move(sim, "b", "p")
    assert sim.why("p")[0] == "ApplicationRejected"


def test_an_application_that_runs_keeps_its_queue(start):
    sim = start(node("n1"), *replicas("p", 2, "a", app="job"), queues=file(queue("a", max=cores(1)), queue("b")))
    move(sim, "b", "p-1", "p-0")
    assert (queues_of(sim), sim.reasons()) == ({"root.a"}, {"QuotaExceeded": 1})


def test_a_pod_that_is_being_bound_keeps_its_queue(start):
    sim = start(queued("p", "a"), queues=file(queue("a"), queue("b", properties=PAUSED)))
    sim.add(node("n1"))
    [bind] = sim.step()
    sim.patch("p", metadata={"annotations": {QUEUE: "root.b"}})
    assert queues_of(sim) == {"root.a"}
    sim.apply(bind)
    assert queues_of(sim) == {"root.a"}


def test_a_gang_gets_its_placeholders_in_the_new_queue(start):
    sim = start(*nodes(3), driver("job", 2, "a"), queues=file(queue("a"), queue("b")))
    sim.run(0.5)
    sim.patch("job-driver", metadata={"annotations": {HOLD: "true"}})
    move(sim, "b", "job-driver")
    sim.patch("job-driver", metadata={"annotations": {HOLD: None}})
    sim.run(5)
    assert (queues_of(sim), len(sim.placements())) == ({"root.b"}, 3)


@pytest.mark.parametrize("app", ["", "job"])
def test_room_won_under_one_guarantee_is_not_taken_along(start, app):
    queues = file(queue("a", guaranteed=cores(1)), queue("b"), queue("c"))
    sim = start(node("n1", 1), queued("victim", "c"), queues=queues, slow_victims=True)
    sim.add(queued("p", "a", app=app))
    sim.run(60)
    assert sim.entry("p").pod.nominated == "n1"
    move(sim, "b", "p")
    assert not any(hold.owed for hold in sim.state.holds.values())


def relabel(sim):
    sim.patch("p-1", metadata={"annotations": {QUEUE: "root.b"}})


def add_an_older_pod(sim):
    sim.add(queued("p-0", "b", 99, app="job"))


@pytest.mark.parametrize("cause", [relabel, add_an_older_pod])
def test_a_move_retries_the_whole_application_and_nobody_else(start, cause):
    queues = file(queue("a", properties=PAUSED), queue("b"))
    sim = start(node("n1"), *replicas("big", 2, "b", 99), *gang("g", 2, "b", 99), queues=queues)
    sim.add(queued("p-1", "a", 99, app="job"), queued("p-2", app="job"))
    sim.run()
    cause(sim)
    sim.planner.update(*sim.context.take_changes(), sim.now)
    ready = {sim.state.pods[group.pods.first()].app for group in sim.planner.queue.ready()}
    assert ready == {"default/job"}
    sim.run()
    assert sim.placements().keys() == {"p-2"}


@pytest.mark.parametrize(("app", "stands"), [("other", True), ("job", False)])
def test_a_move_voids_only_the_plans_for_its_own_application(start, app, stands):
    sim = start(queued("p-1", "a", 99, app="job"), queued("q", "a", app=app), queues=file(queue("a"), queue("b")))
    sim.add(node("n1"))
    state, changed = sim.context.take_changes()
    sim.planner.update(state, changed, sim.now)
    sim.planner.requeue(state, sim.now)
    plan = sim.planner.plan(state, sim.now)
    relabel(sim)
    assert bool(revalidate(sim.planner.evaluator, plan, sim.state)) == stands
    assert sim.context.assume(plan.base, plan.state) == stands


def test_a_gang_cannot_reclaim_by_one_member_s_guarantee_and_run_in_another_queue(start):
    queues = file(queue("a", guaranteed=cores(2)), queue("b"), queue("c"))
    sim = start(*nodes(2), *replicas("victim", 2, "c"), queues=queues)
    sim.add(*gang("g", 2, "b"))
    move(sim, "a", "g-0")
    sim.run(60)
    assert not sim.evicted
    assert "must be in one queue, but it has g-0 in root.a and g-1 in root.b" in sim.why("g-1")[1]
    move(sim, "a", "g-1")
    assert sim.placements().keys() == {"g-0", "g-1"}


def test_moving_the_first_pod_ends_the_holds_of_the_whole_application(start):
    queues = file(queue("a", guaranteed=cores(2)), queue("b"), queue("c"))
    sim = start(*nodes(2), *replicas("victim", 2, "c"), queues=queues, slow_victims=True)
    sim.add(*replicas("p", 2, "a", app="job"))
    sim.run(60)
    assert [hold.owed for hold in sim.state.holds.values()] == [True, True]
    sim.patch("p-0", metadata={"annotations": {QUEUE: "root.b"}})
    assert not sim.state.holds
