"""An operator pauses or drains a queue, holds a job, or puts it first."""

import pytest

from shim.model.membership import HOLD, PRIORITY
from shim.planner.decisions import Bind
from shim.sandbox.objects import node
from tests.planner.builders import cores, driver, executors, gang, nodes, queued, replicas, workers
from tests.queues.files import file, queue


def annotate(sim, key, value, *names):
    for name in names:
        sim.patch(name, metadata={"annotations": {key: value}})
    sim.run()


def with_state(state):
    return file(queue("org", queue("a"), properties={"queue.state": state}), queue("b"))


def bound_in_order(sim):
    return [each.entry.pod.name for each in sim.decisions if isinstance(each, Bind)]


@pytest.mark.parametrize("value", ["true", "until Monday"])
def test_held_pods_wait_through_a_restart_and_start_on_release(start, value):
    names = [f"p-{number}" for number in range(15)]
    sim = start(node("n1", 20), *replicas("p", 15, annotations={HOLD: value}))
    sim.restart()
    sim.run(60)
    assert (sim.placements(), sim.reasons()) == ({}, {"Suspended": 15})
    annotate(sim, HOLD, "false", *names)
    assert len(sim.placements()) == 15


def test_a_held_pod_evicts_nobody_and_gives_up_its_nomination(start):
    sim = start(node("n1", 1), queued("low"), slow_victims=True)
    sim.add(queued("high", priority=9, annotations={HOLD: "true"}))
    sim.run(60)
    assert sim.evicted == []
    annotate(sim, HOLD, None, "high")
    assert sim.entry("high").pod.nominated == "n1"
    annotate(sim, HOLD, "true", "high")
    assert (sim.entry("high").pod.nominated, len(sim.state.holds)) == ("", 0)


def test_a_paused_parent_starts_no_pod_and_evicts_none(start):
    sim = start(node("n1"), queued("old", "org.a", app="job"), queues=with_state("open"))
    sim.configure(with_state("paused"))
    sim.add(queued("more", "org.a", app="job"), queued("other", "b"))
    sim.run(60)
    assert (sim.placements().keys(), sim.why("more")) == ({"old", "other"}, ("Suspended", "queue root.org is paused"))
    sim.configure(with_state("open"))
    sim.run()
    assert "more" in sim.placements()


def test_a_draining_queue_lets_only_its_running_applications_go_on(start):
    sim = start(node("n1", 9), queued("old", "org.a", app="job"), queued("plain", "org.a"), queues=with_state("open"))
    sim.configure(with_state("draining"))
    sim.restart()
    sim.add(queued("more", "org.a", app="job"), queued("new", "org.a", app="new"), queued("plain2", "org.a"))
    sim.add(*gang("g", 2, "org.a"))
    sim.run()
    assert (sim.placements().keys(), sim.reasons()) == ({"old", "plain", "more"}, {"Suspended": 4})


def test_a_nomination_does_not_count_as_running_in_a_draining_queue(start):
    sim = start(
        node("n1", 1), queued("low", "a"), slow_victims=True, queues=file(queue("a"), queue("b", guaranteed=cores(1)))
    )
    sim.add(queued("new", "b", app="new"))
    sim.run(60)
    assert len(sim.state.holds) == 1
    sim.configure(file(queue("a"), queue("b", guaranteed=cores(1), properties={"queue.state": "draining"})))
    sim.run()
    assert (sim.why("new")[0], len(sim.state.holds)) == ("Suspended", 0)


@pytest.mark.parametrize(("minimum", "placed"), [(3, set()), (2, {"g-1", "g-2"})])
def test_a_gang_starts_without_a_held_member_only_if_it_is_whole(start, minimum, placed):
    sim = start(*gang("g", 3, minimum=minimum))
    annotate(sim, HOLD, "true", "g-0")
    sim.add(*nodes(3))
    sim.run(60)
    assert (sim.placements().keys(), sim.why("g-0")[0]) == (placed, "Suspended")
    assert "Unschedulable" not in sim.reasons()
    annotate(sim, HOLD, None, "g-0")
    assert len(sim.placements()) == 3


def test_a_held_gang_gives_up_its_placeholders_and_gets_new_ones(start):
    sim = start(*nodes(2), driver("job", 2, style="Hard"))
    sim.run(5)
    assert len(sim.placeholders()) == 2
    annotate(sim, HOLD, "true", "job-driver")
    sim.add(node("n3", 1))
    sim.run(600)
    assert (sim.placeholders(), sim.placements(), sim.failed) == ({}, {}, [])
    annotate(sim, HOLD, None, "job-driver")
    sim.run(5)
    assert len(sim.placements()) == 3


def test_a_hard_gang_has_its_whole_timeout_after_a_hold(start):
    sim = start(*nodes(1), *workers("job", 2, style="Hard"))
    sim.run(50)
    annotate(sim, HOLD, "true", "job-1")
    sim.run(600)
    annotate(sim, HOLD, None, "job-1")
    sim.run(50)
    assert sim.failed == []
    sim.run(20)
    assert len(sim.failed) == 2


def test_a_pause_does_not_fail_a_hard_gang_that_is_partly_bound(start):
    sim = start(*workers("job", 2, "org.a", style="Hard"), queues=with_state("open"))
    sim.add(*nodes(2))
    sim.failing_binds.add("job-1")
    for decision in sim.step():
        sim.apply(decision)
    sim.configure(with_state("paused"))
    sim.run(600)
    assert (sim.placements().keys(), sim.failed) == ({"job-0"}, [])
    sim.configure(with_state("open"))
    sim.run()
    assert (len(sim.placements()), sim.failed) == (2, [])


def test_members_take_no_placeholders_place_in_a_paused_queue(start):
    sim = start(*nodes(3), driver("job", 2, "org.a"), queues=with_state("open"))
    sim.run(5)
    sim.configure(with_state("paused"))
    sim.add(*executors("job", 2, "org.a"))
    sim.run(5)
    assert (sim.reasons(), len(sim.placeholders())) == ({"Suspended": 2}, 2)


QUEUES = {
    "none": None,
    "fifo": file(queue("a"), queue("b")),
    "fair": file(queue("a", properties={"application.sort.policy": "fair"}), queue("b")),
    "not by priority": file(queue("a", properties={"application.sort.priority": "disabled"}), queue("b")),
}


@pytest.mark.parametrize("queues", QUEUES.values(), ids=QUEUES)
@pytest.mark.parametrize("own_ids", [True, False])
def test_a_promoted_pod_goes_first_in_its_queue_but_on_its_own_turn(start, queues, own_ids):
    sim = start(queued("high", "a", priority=9, app="high" * own_ids), queues=queues)
    sim.add(queued("rival", "b", priority=5, namespace="other"), queued("late", "a", app="late" * own_ids))
    annotate(sim, PRIORITY, "1000", "late")
    sim.restart()
    sim.add(node("n1"))
    sim.run()
    assert bound_in_order(sim) == ["rival", "late", "high"]


@pytest.mark.parametrize("queues", [None, file(queue("a", properties={"preemption.inside": "priority"}))])
def test_a_promoted_pod_evicts_nobody(start, queues):
    sim = start(node("n1", 1), queued("old", "a"), queues=queues)
    sim.add(queued("new", "a", annotations={PRIORITY: "1000"}))
    sim.run(600)
    assert (sim.evicted, sim.placements().keys()) == ([], {"old"})


def test_a_priority_that_is_no_number_counts_as_zero(start):
    pods = queued("a", annotations={PRIORITY: "-1"}), queued("b", annotations={PRIORITY: "high"}), queued("c")
    assert bound_in_order(start(node("n1"), *pods)) == ["b", "c", "a"]
