import pytest

from shim.sandbox.objects import node, pod
from tests.planner.builders import cores, gang, nodes, queued, replicas
from tests.queues.files import file, queue


def stream(sim, rounds, path=""):
    """Every five seconds the oldest small pod ends, and two more arrive."""
    for number in range(rounds):
        sim.delete(*[name for name in sim.placements() if name.startswith("small")][:1])
        sim.add(*replicas(f"small-{number:02}", 2, path, restartPolicy="Never"))
        sim.run(5)


def full_of_small_pods(start, machines, count, path="", **options):
    return start(*machines, *replicas("small", count, path, restartPolicy="Never"), **options)


def test_a_large_pod_is_not_starved(start):
    sim = full_of_small_pods(start, nodes(2, 4), 8)
    sim.add(pod("large", 4))
    stream(sim, 14)
    assert "large" in sim.placements()


def test_a_gang_is_not_starved(start):
    sim = full_of_small_pods(start, nodes(6), 6)
    sim.add(*gang("g", 4))
    stream(sim, 12)
    assert {"g-0", "g-1", "g-2", "g-3"} <= sim.placements().keys()


def test_a_gang_is_not_starved_of_quota(start):
    sim = full_of_small_pods(start, nodes(2, 8), 4, "q", queues=file(queue("q", max=cores(4))))
    sim.add(*gang("g", 3, "q"))
    stream(sim, 12, "q")
    assert {"g-0", "g-1", "g-2"} <= sim.placements().keys()


@pytest.mark.parametrize("hopeless", [[pod("large", 5)], gang("g", 9)], ids=["pod", "gang"])
def test_what_can_never_fit_blocks_nobody(start, hopeless):
    sim = full_of_small_pods(start, nodes(2, 4), 8)
    sim.add(*hopeless)
    stream(sim, 12)
    assert (len(sim.placements()), len(sim.state.holds)) == (8, 0)


@pytest.fixture
def reserved(start):
    """A large pod has reserved the one node, where a service is in its way, and small pods wait behind it."""
    sim = start(node("n1", 3), pod("service", 1), *replicas("small", 2, restartPolicy="Never"))
    sim.add(pod("large", 3))
    stream(sim, 6)
    assert ([hold.pod.name for hold in sim.state.holds.values()], list(sim.placements())) == (["large"], ["service"])
    return sim


def test_a_reservation_that_makes_no_progress_ends(reserved):
    reserved.run(30)
    assert len(reserved.placements()) == 3


def test_a_pod_of_higher_priority_overrides_a_reservation(reserved):
    reserved.add(pod("urgent", 1, priority=1))
    reserved.run()
    assert ("urgent" in reserved.placements(), reserved.evicted) == (True, [])


def test_a_reservation_does_not_keep_a_queue_from_winning_back_its_guarantee(start):
    queues = file(queue("a", guaranteed=cores(8)), queue("b", properties={"priority.offset": "-1"}))
    sim = full_of_small_pods(start, nodes(1, 8), 8, "b", queues=queues)
    sim.add(queued("large", "a", 8))
    stream(sim, 5, "b")
    assert (len(sim.state.holds), sim.evicted) == (1, [])
    sim.run(5)
    assert sim.placements() == {"large": "n1"}


def test_a_reservation_does_not_start_an_application_beyond_the_limit(start):
    queues = file(queue("q", max=cores(3), maxapplications=1))
    sim = start(node("n1"), *replicas("small", 2, "q", restartPolicy="Never"), queues=queues)
    sim.add(queued("large", "q", 3, app="late"))
    sim.run(10)
    sim.delete("small-0")
    sim.add(queued("small-2", "q"))
    sim.run(1)
    sim.add(queued("sidekick", "q", None, app="late"))
    sim.run()
    assert sim.placements().keys() == {"small-1", "small-2"}


def test_a_pod_at_its_limit_reserves_nothing_while_only_other_queues_are_served(start):
    queues = file(queue("a", max=cores(2)), queue("b"))
    sim = start(node("n1"), queued("running", "a", 2, nodeName="n1"), queued("first", "a", 2), queues=queues)
    for number in range(3):
        sim.delete(*[name for name in sim.placements() if name.startswith("other")])
        sim.add(queued(f"other-{number}", "b"))
        sim.run(20)
        assert not sim.state.holds
