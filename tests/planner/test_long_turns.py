"""Other pods are planned while a long turn is under way, and it is then carried over to the later state."""

from itertools import count, islice

import pytest

from shim.model.pod import RUN_TIME_ANNOTATION
from shim.planner.actions.preempt import KEPT_ROOM_SECONDS
from shim.planner.decisions import Bind, Preempt
from shim.planner.queue.scheduling_queue import PAUSE_PER_SYNC_SECOND
from shim.sandbox.objects import HOST, container, node, pod
from tests.planner import test_random_worlds
from tests.planner.builders import cores, gang, members, nodes, pod_group, queued, replicas
from tests.planner.test_gang_life import try_while_requeueing_is_put_off
from tests.planner.world import World
from tests.queues.files import file, queue
from tests.simulation import Simulation

LARGE = 65


class Overlapping(Simulation):
    """Plans as the service's loop does. The test says when a long turn ends."""

    long = None

    def overdue(self):
        return False

    def slice(self):
        self.context.mark_overdue(self.now)
        self.planner.update(*self.context.take_changes(), self.now)
        self.planner.requeue(self.state, self.now)
        decisions = self._assume(self.planner.plan(self.state, self.now, overdue=self.overdue))
        if turn := self.planner.begin_long_turn(self.state, self.now):
            self.long = turn
            turn.run()
        return decisions

    def end_long_turn(self, enough=lambda: False):
        self.planner.update(*self.context.take_changes(), self.now)
        plan = self.planner.end_long_turn(self.state, self.now, enough)
        self.long = self.long if self.planner.queue.busy else None
        return self._assume(plan)

    def tick(self, *objects):
        """A little later, the long turn ends and the next slice is planned."""
        self.now += 1 / 64
        self.add(*objects)
        self.carry_out([*(self.end_long_turn() if self.long else ()), *self.slice()])

    def _assume(self, plan):
        assert not plan.state.touched or self.context.assume(plan.base, plan.state)
        return plan.decisions

    def begin(self, *objects):
        """Up to the long turn that would place them."""
        self.add(*objects)
        self.slice()
        while self.long.turn.outcome is None:
            self.end_long_turn()
            self.slice()

    def meanwhile(self, *objects):
        """Returns the nodes of the pods that are placed beside the long turn."""
        self.now += 1
        self.add(*objects)
        self.carry_out(decisions := self.slice())
        return {each.entry.pod.name: each.entry.node for each in decisions if isinstance(each, Bind)}

    def end(self):
        """Returns how many the long turn placed."""
        self.carry_out(decisions := self.end_long_turn())
        self.check()
        return sum(isinstance(each, Bind) for each in decisions)


def quiet(name="quiet", cpu=1, **fields):
    return pod(name, cpu, namespace="quiet", **fields)


def test_a_pod_is_placed_beside_a_large_gang_s_turn_and_out_of_its_way():
    sim = Overlapping(*nodes(LARGE + 1))
    sim.begin(*gang("g", LARGE))
    assert sim.meanwhile(quiet()).keys() == {"quiet"}
    assert sim.end() == LARGE


def test_room_that_the_gang_needs_goes_by_the_order():
    sim = Overlapping(*nodes(LARGE))
    sim.begin(*gang("g", LARGE))
    assert sim.meanwhile(quiet()) == {}
    assert sim.end() == LARGE


def test_a_pod_that_is_ahead_in_the_order_does_not_wait_even_for_that_room():
    sim = Overlapping(*nodes(LARGE))
    sim.begin(*gang("g", LARGE))
    assert sim.meanwhile(quiet(priority=1)).keys() == {"quiet"}
    assert sim.end() == 0
    sim.run()
    assert sim.reasons() == {"Unschedulable": LARGE}


def test_a_gang_that_cannot_fit_keeps_no_pod_from_free_room():
    sim = Overlapping(*nodes(LARGE - 1))
    sim.begin(*gang("g", LARGE))
    assert sim.meanwhile(quiet()).keys() == {"quiet"}


def test_a_member_that_loses_its_node_meanwhile_gets_another():
    sim = Overlapping(*nodes(LARGE + 1))
    sim.begin(*gang("g", LARGE))
    sim.meanwhile(quiet(nodeName="n1"))
    assert sim.end() == LARGE
    assert len(set(sim.placements().values())) == LARGE + 1


@pytest.mark.parametrize("charged", [0, 3])
@pytest.mark.parametrize(
    "event",
    [
        pytest.param(lambda sim: sim.delete("g-0"), id="a member is deleted"),
        pytest.param(lambda sim: sim.delete(*(f"g-{n}" for n in range(LARGE))), id="all are deleted"),
        pytest.param(lambda sim: sim.add(pod_group("g", LARGE + 1)), id="its minimum rises"),
        pytest.param(lambda sim: sim.patch("n9", kind="Node", spec={"unschedulable": True}), id="a node is cordoned"),
    ],
)
def test_nothing_is_bound_if_meanwhile(event, charged):
    sim = Overlapping(*nodes(LARGE))
    sim.begin(*gang("g", LARGE))
    for _ in range(charged):
        assert sim.end_long_turn(lambda: True) == []
    event(sim)
    assert sim.end() == 0
    sim.run()
    assert sim.placements() == {}


def test_a_gang_that_is_charged_in_part_is_overtaken_only_for_room_that_it_does_not_need():
    sim = Overlapping(*nodes(LARGE), node("small", 1, taints=[{"key": "own", "effect": "NoSchedule"}]))
    sim.begin(*gang("g", LARGE))
    sim.end_long_turn(lambda: True)
    assert sim.meanwhile(quiet(tolerations=[{"key": "own", "operator": "Exists"}])) == {"quiet": "small"}
    assert sim.meanwhile(quiet("urgent", priority=1)) == {}
    assert sim.end() == LARGE


@pytest.mark.parametrize("late", [node("late", 1), members("g", LARGE + 1)[-1]], ids=["a node", "a member"])
def test_what_comes_during_a_turn_that_fails_is_not_missed(late):
    lacks_node = late["kind"] == "Node"
    sim = Overlapping(*nodes(LARGE - 1 if lacks_node else LARGE + 1))
    sim.begin(*gang("g", LARGE, minimum=LARGE if lacks_node else LARGE + 1))
    sim.meanwhile(late)
    assert sim.end() == 0
    sim.run()
    assert not sim.state.pending


def test_another_namespace_gets_the_next_long_turn():
    sim = Overlapping(*nodes(4, 100))
    sim.begin(*gang("a", LARGE), *gang("b", LARGE), *gang("c", LARGE))
    sim.meanwhile(*gang_in("quiet", "other", LARGE))
    while "other-0" not in sim.placements():
        sim.end()
        sim.meanwhile()
    assert {name.partition("-")[0] for name in sim.placements()} == {"a", "other"}


def test_of_a_large_gang_only_the_member_that_arrives_is_told_why_it_waits(start):
    group, *pods, last = gang("g", LARGE + 1, minimum=2 * LARGE)
    sim = start(*nodes(1), group, *pods)
    sim.add(last)
    assert [each.entry.pod.name for each in sim.run()] == [f"g-{LARGE}"]


def gang_in(namespace, name, size, **fields):
    group, *pods = gang(name, size, namespace=namespace, **fields)
    group["metadata"]["namespace"] = namespace
    return group, *pods


def growing(namespaces, start, **fields):
    """A gang in each with its first pods, and then one more pod of each at a time."""
    gangs = [gang_in(each, f"g{number}", start + 30, **fields) for number, each in enumerate(namespaces)]
    rest = zip(*(its[start + 1 :] for its in gangs), strict=True)
    return [each for its in gangs for each in its[: start + 1]], rest


@pytest.mark.parametrize("namespaces", ["a", "aaaaaa", "abcdef"])
@pytest.mark.parametrize(
    ("start", "fields"),
    [
        pytest.param(LARGE, {}, id="still being created"),
        pytest.param(LARGE, {"cpu": 2, "minimum": LARGE}, id="they fit nowhere"),
        pytest.param(520, {"minimum": 10, "nodeName": "full"}, id="they run"),
    ],
)
def test_large_gangs_that_keep_changing_do_not_hold_up_the_order(namespaces, start, fields):
    existing, coming = growing(namespaces, start, **fields)
    sim = Overlapping(node("n1", 1), node("full", 1, unschedulable=True), *existing)
    sim.run()
    sim.tick(*next(coming))
    # One node is too little for both, so neither may overtake.
    sim.add(quiet("first"), quiet("second"))
    for each in islice(coming, 2 * len(namespaces) + 1):
        sim.tick(*each)
    assert sim.placements().get("first") == "n1"


def test_an_urgent_gang_that_comes_during_a_large_gang_s_turn_goes_before_the_rest_of_its_namespace():
    sim = Overlapping(*nodes(4, LARGE))
    sim.begin(*(each for name in "abcd" for each in gang(name, LARGE)))
    sim.add(*gang("urgent", LARGE, priority=100))
    for _ in range(20):
        sim.carry_out(decisions := [*(sim.end_long_turn() if sim.long else ()), *sim.slice()])
        assert not any(isinstance(each, Preempt) for each in decisions)
    assert {name.partition("-")[0] for name in sim.placements()} == {"a", "b", "c", "urgent"}


@pytest.mark.parametrize(
    ("arriving", "others", "pause"),
    [
        pytest.param(1, 50, PAUSE_PER_SYNC_SECOND, id="in proportion to its turn"),
        pytest.param(1, 0, 0, id="not if nobody is held up"),
        pytest.param(2, 50, 0, id="not for its last member"),
    ],
)
def test_a_large_gang_s_changes_wait(arriving, others, pause):
    objects = gang("g", LARGE + 2)
    sim = Overlapping(*nodes(LARGE + 2), *objects[:-2])
    sim.slice()
    sim.now += 1
    sim.add(*objects[-2:][:arriving], *(quiet(f"q{number}", f"{1 + number}m") for number in range(others)))
    sim.end()
    assert sim.planner.queue.due_gangs(sim.now + pause)
    assert bool(sim.planner.queue.due_gangs(sim.now)) == (not pause)


@pytest.mark.parametrize(("rivals", "placed"), [((), LARGE + 2), ((quiet(cpu=LARGE + 2, priority=9),), 0)])
def test_while_requeueing_is_put_off_a_large_gang_that_changes_gets_only_room_that_is_not_contended(rivals, placed):
    *first, last_but_one, last = gang("g", LARGE + 2)
    sim = Overlapping(node("n1", LARGE + 2), pod("running", LARGE + 2, nodeName="n1", priority=10), *first, *rivals)
    sim.run()
    sim.planner.requeue = sim.planner.overtaking.wake
    sim.delete("running")
    for objects in [last_but_one], [last], *[[]] * 8:
        sim.tick(*objects)
    assert sum(name.startswith("g-") for name in sim.placements()) == placed


def test_a_large_gang_that_keeps_growing_is_placed_meanwhile():
    existing, coming = growing("a", LARGE, minimum=LARGE)
    sim = Overlapping(*nodes(2, LARGE), *existing)
    for each in islice(coming, 3):
        sim.tick(*each)
    assert len(sim.placements()) >= LARGE


def test_nobody_is_evicted_for_want_of_kept_room_that_was_freed_during_a_large_gang_s_turn():
    running = gang("g", 520, priority=10, nodeName="n1")
    sim = Overlapping(node("n1", 520, pods=600), node("n2", 1), *running, pod("low", 1, nodeName="n2"))
    sim.run()
    sim.delete("g-0")
    sim.slice()
    sim.add(pod_group("g", 519), pod("mid", 1, priority=10))
    sim.planner.requeue = lambda *_: None
    assert not any(isinstance(each, Preempt) for each in [*sim.end_long_turn(), *sim.slice()])
    assert not sim.entry("mid").node


def test_a_large_gang_backfills():
    hour, minute = ({"annotations": {RUN_TIME_ANNOTATION: each}} for each in ("1h", "1m"))
    sim = Overlapping(node("n1", LARGE + 1), pod("first", 1, **hour))
    sim.run()
    sim.add(pod("waiting", LARGE + 1, **hour))
    sim.run(1)
    sim.begin(*gang("g", LARGE, **minute))
    assert sim.end() == LARGE
    assert sim.entry("waiting").starts_at


def test_a_large_gang_s_members_may_take_the_room_that_is_held_for_each_other():
    sim = Overlapping(*nodes(LARGE), *replicas("low", LARGE), slow_victims=True)
    sim.run()
    sim.add(*gang("g", LARGE, priority=1))
    sim.run()
    victim_on = {node: name for name, node in sim.placements().items()}
    sim.delete(*(victim_on[sim.entry(f"g-{n}").node] for n in range(1, LARGE)))
    sim.begin(node("worse", 1, taints=[{"key": "worse", "effect": "PreferNoSchedule"}]))
    assert sim.end() == LARGE


def test_a_large_gang_takes_the_quota_of_a_weaker_pod_s_reservation_on_another_node():
    hour, pool = {"annotations": {RUN_TIME_ANNOTATION: "1h"}}, {"nodeSelector": {"pool": "own"}}
    machines = node("n1", LARGE), node("own", 2, labels={"pool": "own"})
    sim = Overlapping(*machines, queued("first", "a", **hour, **pool), queues=file(queue("a", max=cores(LARGE + 1))))
    sim.run()
    sim.add(queued("waiting", "a", 2, **hour, **pool))
    sim.run(1)
    assert sim.entry("waiting").node == "own"
    sim.begin(*gang("g", LARGE, "a", priority=1, nodeSelector={HOST: "n1"}))
    sim.meanwhile(node("late", 1))
    assert sim.end() == LARGE


@pytest.mark.parametrize(
    ("event", "evicts"),
    [
        pytest.param(lambda sim: sim.delete("b-0"), True, id="the borrower keeps its guarantee all the same"),
        pytest.param(lambda sim: sim.delete("b-0", "b-1"), False, id="the borrower would fall below its guarantee"),
        pytest.param(lambda sim: sim.add(queued("own", "a", nodeName="small")), False, id="it is no longer owed"),
    ],
)
def test_a_guarantee_is_judged_again_at_the_end_of_a_long_turn(event, evicts):
    queues = file(queue("a", guaranteed=cores(LARGE)), queue("b", guaranteed=cores(1)))
    borrowers = queued("large", "b", LARGE, nodeName="n1"), *replicas("b", 2, "b", nodeName="small")
    sim = Overlapping(node("n1", LARGE), node("small", 3), *borrowers, queues=queues)
    sim.add(*gang("g", LARGE, "a", nodeSelector={HOST: "n1"}))
    sim.now += 60
    sim.begin()
    assert any(isinstance(each, Preempt) for each in sim.long.turn.outcome.decisions)
    event(sim)
    assert any(isinstance(each, Preempt) for each in sim.end_long_turn()) == evicts


def test_a_pod_is_told_its_new_reason_at_whichever_check_its_turn_runs_out_of_time():
    def server(name, cpus, **fields):
        return pod(name, containers=[container("main", cpus, ports=[{"hostPort": 80}])], **fields)

    for last in count():
        sim = Overlapping(node("n1", 4), pod("large", 4, nodeName="n1"), server("first", 2), server("second", 3))
        sim.run()
        sim.delete("large")
        sim.add(server("small", 1, nodeName="n1"))
        checks = count()
        sim.overdue = lambda checks=checks, last=last: next(checks) >= last
        sim.carry_out(sim.slice() + (sim.end_long_turn() if sim.long else []))
        assert "free ports" in sim.entry("first").pod.condition[1]
        if next(checks) <= last:
            break


def test_a_turn_that_runs_out_of_time_does_not_wait_for_kept_room_anew():
    for last in count():
        running = gang("g", 3, minimum=2, priority=10, nodeName="n1")
        sim = Overlapping(node("n1", 3), node("n2", 1), *running, pod("low", 1, nodeName="n2"))
        sim.run()
        sim.delete("g-0")
        sim.add(pod("mid", 1, priority=10))
        try_while_requeueing_is_put_off(sim, "mid")
        sim.now += KEPT_ROOM_SECONDS
        sim.planner.requeue = lambda *_: None
        sim.planner.queue.activate(sim.state, sim.planner.queue.group_of[sim.entry("mid").pod.uid])
        checks = count()
        sim.overdue = lambda checks=checks, last=last: next(checks) >= last
        decisions = sim.slice() + (sim.end_long_turn() if sim.long else [])
        assert any(isinstance(each, Preempt) for each in decisions)
        if next(checks) <= last:
            break


class OverlappingWorld(World, Overlapping):
    """Any turn may be long, and jobs end during it."""

    churning = False

    def reconcile(self, finishing=True):
        super().reconcile(finishing)
        self.churning = finishing

    def run(self, seconds=0):
        decisions, self.churning = super().run(seconds), False
        return decisions

    def overdue(self):
        return self.rng.random() < 0.1

    def plan(self):
        return self.end_long_turn() if self.long and self.rng.random() < 0.6 else self.slice()

    def step(self):
        if self.long and self.churning and self.jobs and self.rng.random() < 0.05:
            self._end(self.rng.choice(self.jobs))
        return super().step()

    def _settle(self):
        super()._settle()
        while self.long:
            super()._settle()

    def restart(self):
        self.long = None
        super().restart()


@pytest.mark.parametrize("seed", test_random_worlds.SEEDS[::5])
def test_limits_hold_and_every_job_gets_its_turn_however_turns_overlap(seed):
    test_random_worlds.test_limits_hold_evictions_stop_and_every_job_gets_its_turn(OverlappingWorld, seed)
