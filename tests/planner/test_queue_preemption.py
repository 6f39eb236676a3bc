import pytest

from shim.model.membership import ALLOW_PREEMPTION
from shim.planner.decisions import Preempt
from shim.sandbox.objects import node
from tests.planner.builders import budget, cores, gang, nodes, queued, replicas, workers
from tests.queues.files import file, queue

INSIDE = {"preemption.inside": "priority"}


def owed(name, cpus, *children, **keys):
    return queue(name, *children, guaranteed=cores(cpus), **keys)


@pytest.fixture
def contest(start):
    """The first pods fill four cores. Then the second arrive, and wait out the preemption delay."""

    def contest(first, second, *queues, **partition):
        sim = start(node("n1", 4), *first, queues=file(*queues, **partition))
        assert sim.state.nodes.by_name["n1"].used["cpu"] == 4000
        sim.add(*second)
        sim.run(30)
        return sim

    return contest


def test_a_queue_wins_back_its_guarantee_after_the_delay_and_evictions_then_stop(start):
    queues = file(owed("a", 2, properties={"preemption.delay": "10s"}), owed("b", 2))
    sim = start(node("n1", 4), *replicas("b", 4, "b"), queues=queues)
    sim.add(*replicas("a", 4, "a"))
    sim.run(9)
    assert sim.evicted == []
    sim.run(1)
    sim.add(*replicas("b-again", 2, "b"))
    sim.run(3600)
    assert len(sim.evicted) == 2
    assert sorted(name[0] for name in sim.placements()) == ["a", "a", "b", "b"]


def test_equal_pods_in_equal_queues_do_not_evict_each_other(contest):
    sim = contest(replicas("b", 4, "b"), replicas("a", 4, "a") + replicas("c", 4, "b"), owed("a", 4), owed("b", 4))
    assert sim.evicted == []


def test_opting_out_is_only_advice(contest):
    shy = replicas("shy", 3, "b", annotations={ALLOW_PREEMPTION: "false"})
    sim = contest([*shy, queued("willing", "b")], replicas("a", 2, "a"), owed("a", 2), queue("b"))
    assert [name.partition("-")[0] for name in sim.evicted] == ["willing", "shy"]


def test_an_applications_first_pod_goes_last(contest):
    sim = contest(replicas("b", 4, "b", app="job"), replicas("a", 3, "a"), owed("a", 3), queue("b"))
    assert "b-0" in sim.placements()
    assert len(sim.evicted) == 3


def test_no_queue_is_pushed_below_its_guarantee(contest):
    sim = contest(replicas("b", 2, "b", 2), [queued("a", "a")], owed("a", 1), owed("b", 3))
    assert sim.evicted == []
    assert "pod default/b-0 would leave root.b below its guarantee of cpu" in sim.why("a")[1]


def test_a_parents_guarantee_protects_and_serves_its_children(contest):
    sim = contest(replicas("b", 4, "b.x"), replicas("a", 3, "a.x"), owed("a", 3, queue("x")), owed("b", 2, queue("x")))
    assert len(sim.evicted) == 2


@pytest.mark.parametrize(
    ("priority", "a", "b", "evictions"),
    [
        pytest.param(0, {}, {}, 1, id="equal priority is enough"),
        pytest.param(-1, {}, {}, 0, id="lower is not"),
        pytest.param(-1, {"priority.offset": "1"}, {}, 1, id="the asker's offset counts"),
        pytest.param(0, {}, {"priority.offset": "1"}, 0, id="the victim's offset counts"),
        pytest.param(9, {"priority.policy": "fence"}, {"priority.offset": "1"}, 0, id="a fence hides the asker's"),
        pytest.param(0, {}, {"preemption.policy": "disabled"}, 0, id="a disabled leaf gives none"),
        pytest.param(0, {"preemption.policy": "fence"}, {}, 0, id="an asker stays inside its fence"),
        pytest.param(0, {}, {"preemption.policy": "fence"}, 1, id="others may reach in"),
    ],
)
def test_priorities_and_policies_between_queues(contest, priority, a, b, evictions):
    asker = queued("a", "a", priority=priority)
    sim = contest(replicas("b", 4, "b"), [asker], owed("a", 1, properties=a), queue("b", properties=b))
    assert len(sim.evicted) == evictions


def test_a_priority_fence_hides_the_victims_priority(contest):
    fenced = queue("b", properties={"priority.policy": "fence"})
    assert len(contest(replicas("b", 4, "b", priority=9), [queued("a", "a")], owed("a", 1), fenced).evicted) == 1


def test_without_a_guarantee_no_priority_preempts(contest):
    assert contest(replicas("b", 4, "b"), [queued("a", "a", priority=99)], queue("a"), queue("b")).evicted == []


def test_nothing_in_the_same_leaf_is_a_victim(contest):
    assert contest(replicas("low", 4, "a"), [queued("a", "a", priority=99)], owed("a", 8)).evicted == []


def test_the_partition_can_turn_preemption_off(contest):
    sim = contest(replicas("b", 4, "b"), [queued("a", "a")], owed("a", 1), queue("b"), preemption={"enabled": False})
    assert sim.evicted == []


def test_a_full_parent_is_a_fence_and_its_quota_is_won_from_a_sibling(contest):
    team = queue("team", owed("a", 1), queue("b"), max=cores(2))
    first = [*replicas("b", 2, "team.b", priority=1), *replicas("c", 2, "c")]
    sim = contest(first, [queued("a", "team.a", priority=1)], team, queue("c"))
    assert [name[0] for name in sim.evicted] == ["b"]
    assert "a" in sim.placements()


def test_budgets_hold_between_queues(contest):
    first = [budget("web", 0), *replicas("b", 4, "b", labels={"app": "web"})]
    assert contest(first, [queued("a", "a")], owed("a", 1), queue("b")).evicted == []


@pytest.mark.parametrize(
    ("fields", "evictions"),
    [({"priority": 1}, 1), ({"priority": 0}, 0), ({"priority": 1, "app": "job"}, 0)],
    ids=["of lower priority", "not of equal priority", "not of their own application"],
)
def test_a_property_lets_pods_preempt_those_in_their_leaf(contest, fields, evictions):
    sim = contest(replicas("low", 4, "a", app="job"), [queued("a", "a", **fields)], queue("a", properties=INSIDE))
    assert len(sim.evicted) == evictions


def test_a_pod_wins_quota_from_one_that_was_still_being_bound_when_it_came(start):
    sim = start(node("n1"), queues=file(queue("a", max=cores(1), properties=INSIDE)))
    sim.add(queued("low", "a"))
    (bind,) = sim.step()
    sim.add(queued("high", "a", priority=1))
    sim.run()
    sim.apply(bind)
    sim.run()
    assert sim.placements() == {"high": "n1"}


@pytest.mark.parametrize("victims", [gang("g", 4, "b"), workers("g", 4, "b")], ids=["PodGroup", "task group"])
def test_a_gang_is_evicted_whole(contest, victims):
    assert len(contest(victims, [queued("a", "a")], owed("a", 1), queue("b")).evicted) == 4


def test_a_gang_gives_up_only_the_members_above_its_minimum(contest):
    assert len(contest(gang("g", 4, "b", minimum=3), [queued("a", "a")], owed("a", 1), queue("b")).evicted) == 1


@pytest.mark.parametrize(("guarantee", "evictions"), [(1, 4), (3, 4), (4, 0)])
def test_a_gang_that_is_partly_borrowed_goes_whole(contest, guarantee, evictions):
    sim = contest(gang("g", 4, "b"), [queued("a", "a")], owed("a", 1), owed("b", guarantee))
    assert len(sim.evicted) == evictions


def test_a_gang_whose_minimum_is_unknown_is_evicted_whole(start):
    sim = start(*nodes(2), *gang("g", 2))
    sim.delete("g", kind="PodGroup")
    sim.add(queued("urgent", priority=2))
    sim.run()
    assert sim.placements().keys() == {"urgent"}


@pytest.mark.parametrize(("size", "evictions"), [(2, 2), (3, 0)])
def test_a_gang_preempts_only_if_all_of_it_will_fit(contest, size, evictions):
    sim = contest(replicas("b", 4, "b"), gang("g", size, "a"), owed("a", 4), owed("b", 2))
    assert len(sim.evicted) == sum(name.startswith("g") for name in sim.placements()) == evictions


def test_a_gang_waits_for_its_last_victim_and_keeps_the_room_of_the_others(start):
    sim = start(*nodes(3), *replicas("low", 3), slow_victims=True)
    sim.add(*gang("g", 2, priority=1), queued("small"))
    sim.run()
    sim.delete(sim.evicted[0])
    sim.restart()
    sim.run(60)
    assert (len(sim.evicted), len(sim.placements())) == (2, 2)
    sim.delete(sim.evicted[1])
    sim.run()
    assert {"g-0", "g-1"} < sim.placements().keys()


def test_gangs_of_mixed_priorities_do_not_take_held_room_from_each_other_for_ever(start):
    sim = start(*nodes(2), *replicas("low", 2, priority=-1), slow_victims=True)
    sim.add(*gang("even", 2, priority=5), *gang("mixed", 2))
    sim.patch("mixed-0", spec={"priority": 10})
    sim.run()
    assert sorted(hold.pod.name for hold in sim.state.holds.values()) == ["mixed-0", "mixed-1"]


def test_a_gang_becomes_a_victim_when_its_last_member_is_bound_on_some_other_node(start):
    sim = start(node("n1", 2), node("n2", 1))
    sim.add(*gang("g", 3))
    last, *others = sorted(sim.step(), key=lambda bind: bind.entry.node, reverse=True)
    for bind in others:
        sim.apply(bind)
    sim.add(queued("large", cpu=2, priority=1))
    sim.run()
    sim.apply(last)
    sim.run()
    assert sim.placements() == {"large": "n1"}


def test_a_budget_that_spans_two_queues_is_counted_once(contest):
    web = {"labels": {"app": "web"}}
    first = [budget("web", 1), *replicas("b", 2, "b", **web), *replicas("c", 2, "c", **web)]
    assert contest(first, [queued("a", "a", 2)], owed("a", 2), queue("b"), queue("c")).evicted == []


@pytest.mark.parametrize(("properties", "grace"), [({}, 600), ({"preemption.grace": "24h"}, None)])
def test_a_guarantee_shortens_a_long_grace_period(start, properties, grace):
    queues = file(owed("a", 1), queue("b", properties=properties))
    sim = start(node("n1", 1), queued("b", "b", terminationGracePeriodSeconds=86400), queues=queues, slow_victims=True)
    sim.add(queued("a", "a"))
    (plan,) = [each for each in sim.run(30) if isinstance(each, Preempt)]
    assert plan.evictions[0].grace_seconds == grace


def test_a_pod_that_its_users_limit_holds_is_not_starved(start):
    limits = [{"users": ["*"], "maxresources": cores(1)}]
    sim = start(node("n1", 4), *replicas("a", 2, "a", user="ann"), queues=file(owed("a", 4, limits=limits)))
    assert len(sim.placements()) == 1
    assert sim.planner.requeuer.starved_queues(sim.state) == set()
