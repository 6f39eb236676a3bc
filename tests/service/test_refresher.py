"""A waiting pod's message follows the cluster, at a bounded rate that namespaces share."""

import random
from collections import Counter

import pytest

from shim.planner.decisions import Bind, Wait
from shim.planner.planner import Planner
from shim.planner.reservations import RESERVED_NOTE
from shim.sandbox.objects import node, pod
from shim.service.status import refresher
from shim.service.status.refresher import LONGEST_STAND, WRITES_A_SECOND, MessageRefresher
from shim.views.start_notes import without_note
from tests.planner.builders import gang, members, nodes, pod_group, queued, replicas
from tests.planner.test_backfill import timed
from tests.queues.files import file, queue
from tests.service.test_start_notes import _quick_rounds, tell  # noqa: F401
from tests.simulation import Simulation

TAINT = [{"key": "busy", "effect": "NoSchedule"}]


class Refreshed(Simulation):
    """It stands in for the writer of statuses, and its clock moves only by what attempts are said to cost."""

    def __init__(self, *objects, **options):
        super().__init__(*objects, **options)
        self.rewritten, self.restated, self.costs, self.spent = [], Counter(), Counter(), 0.0
        self.refresher, restate = MessageRefresher(self.planner, self, lambda: self.spent), self.planner.restate

        def counted(state, group, now, overdue):
            restate(state, group, now, overdue)
            self.restated[group.namespace] += 1
            self.spent += self.costs[group.namespace]

        self.planner.restate = counted
        self.run()

    def apply(self, decision):
        super().apply(decision)
        if isinstance(decision, Wait):
            self.refresher.follow(decision.entry.pod, self.now)

    def is_writing(self, pod):
        return False

    def refresh(self, wait):
        if outdated := wait.entry.pod.condition != (wait.reason, wait.message):
            self.rewritten.append(wait.entry.pod.key)
            self.carry_out([wait])
        return outdated

    def pass_time(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.run()
            self.now = min(self.refresher.step(self.state, self.now), end)
        self.run()

    def message(self, name):
        return self.why(name)[1]


def test_the_count_of_members_follows_the_gang():
    first, *others = members("g", 7)
    sim = Refreshed(node("n1", 8), pod_group("g", 8), first)
    sim.add(*others)
    sim.pass_time(3)
    assert sim.message("g-0") == "only 7 of the 8 pods that the gang needs exist"


def test_figures_follow_changes_that_could_help_nobody():
    waiting = [queued("capped", "a", 4), queued("big", "b", 9), *gang("g", 4, "b", 6)]
    sim = Refreshed(*nodes(3, 8), node("t", 1, taints=TAINT), queues=file(queue("a", max={"vcore": 4}), queue("b")))
    sim.add(queued("first", "a"), queued("second", "a", 0.5))
    sim.run()
    sim.add(*waiting)
    sim.run()
    before = [sim.message(name) for name in ("capped", "big", "g-0")]
    sim.delete("second")
    sim.patch("n3", "Node", spec={"taints": TAINT})
    sim.pass_time(3)
    capped, big, member = after = [sim.message(name) for name in ("capped", "big", "g-0")]
    assert not set(before) & set(after)
    assert capped == "queue root.a uses 1 of at most 4 cpu, which leaves no room for 4 more"
    assert big.startswith("0/4 nodes are available: 2 Insufficient cpu, 2 node(s) had untolerated taint")
    assert member.startswith("only 2 of the 4 pods that the gang needs fit together")


def test_the_figures_follow_for_a_pod_that_those_ahead_leave_no_quota():
    sim = Refreshed(node("n1", 2), *replicas("p", 2, "a", 4), queues=file(queue("a", max={"vcore": 7})))
    sim.add(queued("small", "a"))
    sim.pass_time(3)
    assert sim.message("p-1").startswith("with the pods ahead that wait for a node, queue root.a uses 5 of at most 7")


def test_a_reason_that_no_longer_holds_is_replaced():
    sim = Refreshed(node("n1", 2), queued("big", "a", 4, app="x"), queues=file(queue("a", maxapplications=1)))
    assert sim.why("big")[0] == "Unschedulable"
    sim.add(queued("small", "a", app="y"))
    sim.pass_time(3)
    assert sim.why("big") == ("QuotaExceeded", "queue root.a already runs 1 of at most 1 applications")


def test_replicas_cost_one_attempt_and_a_quiet_cluster_none():
    sim = Refreshed(node("n1", 1), *replicas("p", 30, cpu=2))
    sim.pass_time(600)
    assert (sim.restated.total(), sim.rewritten) == (1, [])
    sim.delete(*(f"p-{number}" for number in range(30)))
    sim.pass_time(3)
    assert sim.refresher.step(sim.state, sim.now) == float("inf")


def test_writes_are_limited_and_a_backlog_does_not_hold_up_another_namespace():
    sim = Refreshed(node("n1", 1), *replicas("p", 200, cpu=2, namespace="a"), *replicas("q", 8, cpu=2, namespace="b"))
    sim.add(node("n2", 1))
    sim.pass_time(refresher.WALK_SECONDS + 1)
    by_namespace = Counter(key.partition("/")[0] for key in sim.rewritten)
    assert by_namespace["b"] == 8 and by_namespace.total() <= WRITES_A_SECOND + 1
    sim.pass_time(10)
    assert len(sim.rewritten) == len(set(sim.rewritten)) == 208


def test_costly_attempts_keep_to_their_share_and_slow_down_their_own_namespace():
    costly = [pod(f"p-{number}", 2 + number, namespace="a") for number in range(40)]
    sim = Refreshed(node("n1", 1), *costly, *replicas("q", 30, cpu=2, namespace="b"))
    sim.costs["a"] = 0.025
    sim.add(node("n2", 1))
    sim.pass_time(12)
    assert sum(key.startswith("b/") for key in sim.rewritten) == 30
    assert 0 < sim.spent <= 12 * refresher.SHARE


def test_a_message_that_keeps_changing_is_rewritten_less_often_and_ends_true():
    sim = Refreshed(node("n0", 1), pod("p", 2))
    for number in range(1, 61):
        sim.add(node(f"n{number}", 1))
        sim.pass_time(2)
    assert len(sim.rewritten) == 5
    sim.pass_time(LONGEST_STAND)
    assert sim.message("p") == "0/61 nodes are available: 61 Insufficient cpu."


def churn(sim, seed):
    dice = random.Random(seed)
    for step in range(25):
        team, size, running = dice.choice("ab"), dice.choice([1, 1, 2, 3, 5]), sorted(sim.placements())
        match dice.randrange(6):
            case 0:
                sim.add(node(f"m{step}", dice.choice([1, 2]), taints=dice.choice([[], TAINT])))
            case 1 if running:
                sim.delete(dice.choice(running))
            case 2:
                sim.add(*gang(f"g{step}", 3, team, size, minimum=dice.choice([3, 4])))
            case _:
                sim.add(*replicas(f"p{step}", 2, team, size))
        sim.pass_time(1.5)
    sim.pass_time(2 * LONGEST_STAND)
    return [(each.entry.pod.name, each.entry.node) for each in sim.decisions if isinstance(each, Bind)]


@pytest.mark.parametrize("seed", range(6))
def test_messages_end_as_a_new_planner_gives_them_and_no_placement_changes(seed):
    sim, plain = (Refreshed(*nodes(3, 4), queues=file(queue("a", max={"vcore": 6}), queue("b"))) for _ in range(2))
    plain.refresher.follow = lambda *_: None
    assert churn(sim, seed) == churn(plain, seed)
    state, planner = sim.state, Planner(sim.profile)
    planner.update(state, state.pods, sim.now)
    planner.requeue(state, sim.now)
    plan = planner.plan(state, sim.now)
    planner.requeue(plan.state, sim.now)
    decisions = [*plan.decisions, *planner.plan(plan.state, sim.now).decisions]
    fresh = {each.entry.pod.name: (each.reason, each.message) for each in decisions}
    assert fresh and fresh == {name: sim.why(name) for name in fresh}


async def test_new_figures_keep_the_estimate_and_the_word_on_the_reservation_last(harness, monkeypatch):
    monkeypatch.setattr(refresher, "WALK_SECONDS", 0.01)
    harness.lead(node("n1", 4), timed("a", 4, "1h", nodeName="n1"), timed("b", 4, "1h"))
    await tell(harness, "b")
    estimated = await tell(harness, "b")
    harness.add(node("tiny", 1))
    told = await tell(harness, "b")
    assert told == estimated.replace("0/1", "0/2").replace("1 Insufficient", "2 Insufficient")
    assert told.endswith(f"UTC. {RESERVED_NOTE}")
    await harness.settle()
    assert not harness.unanswered("/b/status")
    assert f"Unschedulable: {harness.events.about('b', 'FailedScheduling')[-1]}" == without_note(told)


async def test_control_characters_stay_text_and_cause_no_second_write(harness, monkeypatch):
    monkeypatch.setattr(refresher, "WALK_SECONDS", 0.01)
    harness.configure(file(queue("a"), root={}))
    harness.lead(node("n1"), queued("p", "a", user="eve\x1b[2J\n"))
    told = await tell(harness, "p")
    assert told.isprintable() and "user eve\\x1b[2J\\n" in told
    await harness.settle()
    assert not harness.unanswered("/p/status")


def test_a_pod_whose_reason_has_changed_gets_no_turn_before_the_next_requeue():
    sim = Refreshed(node("n1", 2), pod("running", 2, nodeName="n1"), queued("waiting", "a", 2), queues=file(queue("a")))
    group = sim.planner.idle_group_of(sim.entry("waiting").pod.uid)
    sim.planner.statuses.restate = lambda *_: False
    sim.planner.restate(sim.state, group, sim.now, overdue=lambda: False)
    assert sim.planner.queue.first() is None
    sim.planner.requeue(sim.state, sim.now)
    assert sim.planner.queue.first() is group
