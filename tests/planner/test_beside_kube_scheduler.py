"""kube-scheduler's waiting pods and nominations, on nodes that both schedulers use."""

import pytest

from shim.model.label_tables import INDEXED_SIZE
from shim.planner.actions.preempt import GIVE_WAY_SECONDS
from shim.sandbox.objects import HOST, node, pod
from tests.planner.builders import members, pod_group

TRIED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def theirs(name, cpu, status=TRIED, **fields):
    return pod(name, cpu, scheduler="default-scheduler", **fields) | {"status": status}


def required(kind, *apps):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}
    terms = [{"topologyKey": HOST, "labelSelector": selector}]
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def full(*names):
    return [each for name in names for each in (node(name, 4), pod(f"on-{name}", 4, nodeName=name))]


def test_its_nomination_keeps_its_room_from_a_pod_of_any_priority(start):
    sim = start(node("n1", 8), theirs("db", 6, {"nominatedNodeName": "n1"}), pod("urgent", 6, priority=100))
    assert sim.placements() == {}
    sim.delete("db")
    sim.run()
    assert sim.placements() == {"urgent": "n1"}


@pytest.mark.parametrize("status", [TRIED, {}])
def test_nobody_is_evicted_whose_room_its_waiting_pod_would_take(start, status):
    sim = start(*full("n1"), theirs("web", 2, status), pod("urgent", 3, priority=100))
    assert sim.evicted == []
    assert "kube-scheduler would give the victims' room to its waiting pod default/web" in sim.why("urgent")[1]
    sim.delete("web")
    sim.run()
    assert (sim.evicted, sim.placements()) == (["on-n1"], {"urgent": "n1"})


def test_a_gang_evicts_nobody_if_one_member_would_lose_its_room(start):
    gang = [pod_group("train", 2), *members("train", 2, cpu=4, priority=100)]
    assert start(*full("n1", "n2"), theirs("web", 1, nodeSelector={HOST: "n2"}), *gang).evicted == []


@pytest.mark.parametrize(("wanted", "other"), [("n1", "n2"), ("n2", "n1")])
def test_victims_are_taken_where_its_pods_cannot_go(start, wanted, other):
    sim = start(*full("n1", "n2"), theirs("web", 2, nodeSelector={HOST: wanted}), pod("urgent", 3, priority=100))
    assert sim.evicted == [f"on-{other}"]


@pytest.mark.parametrize(
    "other",
    [
        theirs("too-large", 5),
        theirs("small-enough-to-share", 1),
        theirs("elsewhere", 2, nodeSelector={"pool": "none"}),
        theirs("gated", 2, schedulingGates=[{"name": "example.com/later"}]),
        theirs("no-volume", 2, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]),
        theirs("no-claim", 2, {}, resourceClaims=[{"name": "gpu", "resourceClaimName": "absent"}]),
        theirs("no-peer", 2, affinity=required("podAffinity", "absent")),
        theirs("outsized", 2, affinity=required("podAntiAffinity", *map(str, range(INDEXED_SIZE + 1)))),
        pod("nobodys", 2, scheduler="misspelt"),
    ],
    ids=lambda each: each["metadata"]["name"],
)
def test_a_pod_that_would_not_take_the_room_holds_up_no_eviction(start, other):
    assert start(*full("n1"), other, pod("urgent", 3, priority=100)).evicted == ["on-n1"]


def test_its_pod_with_ordinary_affinity_counts(start):
    web = theirs("web", 2, affinity=required("podAntiAffinity", "web"))
    assert start(*full("n1"), web, pod("urgent", 3, priority=100)).evicted == []


def test_its_small_pods_count_together(start):
    assert start(*full("n1"), theirs("a", 1), theirs("b", 1), pod("urgent", 3, priority=100)).evicted == []


def test_a_preemptor_gives_way_for_a_bounded_time_and_again_after_it_has_lost_the_room(start):
    sim = start(*full("n1", "n2"), theirs("a", 4), theirs("b", 4), pod("urgent", 4, priority=100), slow_victims=True)
    sim.run(GIVE_WAY_SECONDS - 1)
    assert sim.evicted == []
    sim.run(2)
    (victim,) = sim.evicted
    sim.delete(victim)
    sim.patch("a", spec={"nodeName": victim.removeprefix("on-")})
    sim.run(GIVE_WAY_SECONDS - 1)
    assert sim.evicted == [victim]
    sim.run(2)
    assert len(sim.evicted) == 2
