"""What a pod's end costs does not grow with the pods that wait, and the room goes where it would if all were tried."""

import gc
import tracemalloc
from collections import Counter

import pytest

from shim.planner.actions.attempt import Attempt
from shim.planner.queue.state_diff import StateDiff
from shim.planner.status.dedupe import StatusDeduper
from shim.plugins.sort.hierarchical import HierarchicalSort
from shim.plugins.sort.priority import PrioritySort
from shim.sandbox.objects import HOST, node, pod
from tests.planner import backlog_world
from tests.planner.builders import cores, gang, queued, replicas
from tests.queues.files import file, queue

WAITING = 60


@pytest.fixture
def work(monkeypatch):
    """Counts the calls that a backlog could multiply."""
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.update([owner]) or original(*args))

    count(Attempt, "__init__")
    count(StateDiff, "should_requeue")
    count(StatusDeduper, "tell")
    return calls


def distinct(leaf=""):
    return [queued(f"waiting-{i:02}", leaf, 2, memory=f"{100 - i}Mi") for i in range(WAITING)]


def running(leaf=""):
    return replicas("running", 4, leaf, 2, nodeName="n1")


BACKLOGS = {
    "a full cluster": (None, [node("n1"), *running(), *distinct()]),
    "too little to evict": (None, [node("n1"), *running(), pod("weak", nodeName="n1", priority=-1), *distinct()]),
    "a full queue": (file(queue("a", max=cores(8))), [node("n1", 16), *running("a"), *distinct("a")]),
    "a queue with room": (file(queue("a", max=cores(50))), [node("n1"), *running("a"), *distinct("a")]),
    "past a guarantee": (file(queue("a", guaranteed=cores(2))), [node("n1"), *running("a"), *distinct("a")]),
}


@pytest.mark.parametrize(("queues", "objects"), BACKLOGS.values(), ids=BACKLOGS)
def test_a_pod_that_ends_lets_in_the_first_in_line_with_little_work(start, work, queues, objects):
    sim = start(*objects, queues=queues)
    work.clear()
    sim.delete("running-0")
    sim.run()
    assert [name for name in sim.placements() if name.startswith("waiting")] == ["waiting-00"]
    assert work[Attempt] <= 3
    assert work.total() < WAITING / 2


def test_one_user_s_pod_costs_no_look_at_the_backlogs_of_the_others(start, work):
    limits = [{"limit": "own", "users": [f"u{i}"], "maxresources": cores(1)} for i in range(WAITING)]
    pods = [queued(f"u{i}-{n}", "a", user=f"u{i}") for i in range(WAITING) for n in range(3)]
    sim = start(node("n1", 100), *pods, queues=file(queue("a", max=cores(WAITING), limits=limits)))
    sim.delete("u0-0")
    sim.run()
    work.clear()
    sim.delete("u1-0")
    sim.run()
    assert {"u0-1", "u1-1"} <= sim.placements().keys()
    assert work.total() < WAITING / 2


def test_gangs_behind_the_one_that_takes_the_room_are_not_tried(start, work):
    sim = start(node("n1"), *running(), *(each for i in range(20) for each in gang(f"g{i:02}", 2)))
    work.clear()
    sim.delete("running-0")
    sim.run()
    assert {name for name in sim.placements() if name.startswith("g")} == {"g00-0", "g00-1"}
    assert work[Attempt] == 1


def test_the_first_that_fits_is_found_behind_larger_pods(start, work):
    shrinking = [pod(f"waiting-{i:02}", f"{6000 - 75 * i}m") for i in range(WAITING)]
    sim = start(node("n1"), *running(), *shrinking)
    work.clear()
    sim.delete("running-0")
    sim.run()
    assert [name for name in sim.placements() if name.startswith("waiting")] == ["waiting-54"]
    assert work.total() < WAITING / 2


def test_pods_whose_queue_has_filled_sleep_until_there_is_both_quota_and_room(start, work):
    others = replicas("other", 2, "b", 4, nodeName="n1")
    sim = start(node("n1"), node("n2", 0), *others, *distinct("a"), queues=file(queue("a", max=cores(2)), queue("b")))
    sim.add(queued("elsewhere", "a", 2, nodeName="n2"))
    work.clear()
    sim.delete("other-0")
    sim.run()
    assert work[Attempt] == 0
    sim.delete("elsewhere")
    sim.run()
    assert sim.placements()["waiting-00"] == "n1"


def test_a_pod_with_reserved_quota_is_not_tried_as_other_queues_come_and_go(start, work):
    queues = file(queue("a", guaranteed=cores(1), max=cores(8)), queue("b"))
    sim = start(node("n1", 16), node("n2"), *running("a"), queued("large", "a", 4), queues=queues)
    sim.run(20)
    sim.delete("running-0")
    sim.add(queued("small", "a"))
    sim.run(1)
    assert [hold.pod.name for hold in sim.state.holds.values()] == ["large"]
    work.clear()
    sim.add(queued("other", "b", nodeSelector={HOST: "n1" if sim.entry("large").node == "n2" else "n2"}))
    sim.run()
    sim.delete("other")
    sim.run()
    assert work[Attempt] == 0


def test_in_a_large_backlog_the_next_pod_soon_asks_for_a_node(start):
    sim = start(
        *(queued(f"p{i:03}", "a", memory=f"{i + 1}Mi") for i in range(220)), queues=file(queue("a", max=cores(1)))
    )
    for gone in range(3):
        sim.delete(f"p{gone:03}")
        sim.run()
    sim.run(1)
    assert sim.why("p003")[0] == "Unschedulable"
    assert sim.reasons()["Unschedulable"] == 1


def test_a_smaller_pod_still_evicts_where_the_one_ahead_cannot(start):
    weak = pod("weak", 2, nodeName="n1", priority=-1)
    sim = start(node("n1", 10), *running(), weak, pod("a-large", 5), pod("b-larger", 6), pod("c-small", 4))
    sim.delete("running-0")
    sim.run()
    assert sim.evicted == ["weak"]
    assert sim.placements()["c-small"] == "n1"


@pytest.mark.parametrize("seed", (1, 4, 5))
def test_the_decisions_are_those_of_waking_each_group_by_itself(monkeypatch, seed):
    in_cohorts = backlog_world.play(seed, rounds=6)
    for sort in (PrioritySort, HierarchicalSort):
        monkeypatch.setattr(sort, "place_of", lambda self, group, state: (group, ()))
    assert in_cohorts == backlog_world.play(seed, rounds=6)


def test_what_is_kept_for_a_waiting_gang_does_not_grow_with_the_nodes(start):
    def kept(count):
        sim = start(*(node(f"n{i}", 1) for i in range(count)), *gang("first", 2, cpu=2))
        tracemalloc.start()
        try:
            sim.add(*(each for i in range(100) for each in gang(f"g{i}", 2, cpu=2)))
            sim.step()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    assert kept(400) < 1.5 * kept(10)
