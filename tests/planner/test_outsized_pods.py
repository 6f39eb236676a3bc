import sys

import pytest

from shim.framework import evaluator
from shim.model import memos
from shim.model.membership import GANG_PARAMETERS
from shim.model.signature import MOST_VALUES
from shim.plugins.predicates.dra.state import Devices
from shim.sandbox.objects import HOST, container, node, pod
from tests.planner.builders import declaring, task_group


def term(number, key=HOST):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {f"key-{number}": "yes"}}}


def apart(terms):
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def spread(count):
    constraints = [term(0, f"key-{n}") | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"} for n in range(count)]
    return {"topologySpreadConstraints": constraints}


def node_terms(count):
    terms = [{"matchExpressions": [{"key": f"key-{n}", "operator": "DoesNotExist"}]} for n in range(count)]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def yes(count):
    return {f"key-{number}": "yes" for number in range(count)}


def devices(count):
    return {f"example.com/device-{number}": 1 for number in range(count)}


LIMITS = {
    "containers": (256, lambda count: {"containers": [container(f"c{number}") for number in range(count)]}),
    "resource names": (128, lambda count: {"requests": devices(count)}),
    "pod affinity terms and spread constraints": (128, lambda count: apart([term(n) for n in range(count)])),
    "topology keys": (16, spread),
    "node affinity terms": (512, node_terms),
    "selector requirements": (1024, lambda count: apart([term(0) | {"labelSelector": {"matchLabels": yes(count)}}])),
}


@pytest.mark.parametrize("what", LIMITS)
def test_a_pod_at_a_limit_is_placed_and_one_past_it_is_told_the_limit(start, what):
    most, fields = LIMITS[what]
    sim = start(node("n1", resources=devices(129)), pod("past", **fields(most + 1)), pod("at", **fields(most)))
    assert sim.placements() == {"at": "n1"}
    assert sim.why("past") == ("Unsupported", f"the pod has {most + 1} {what}; the limit is {most}")
    assert sim.entry("past").queries == ()


def test_a_bound_pod_past_a_limit_keeps_its_room_and_its_anti_affinity(start):
    large = pod("large", 3, nodeName="n1", **apart([term(number) for number in range(200)]))
    sim = start(node("n1", 4), large, pod("shunned", labels={"key-199": "yes"}), pod("two", 2), pod("one", 1))
    assert sim.placements().keys() == {"large", "one"}


def test_resources_that_no_node_offers_stay_out_of_the_totals_until_one_does(start):
    sim = start(node("n1"), pod("large", 1, requests=devices(200), nodeName="n1"))
    assert sim.state.quotas.usage_of("root").used == sim.state.nodes.by_name["n1"].used == {"cpu": 1000, "pods": 1}
    sim.add(node("n1", resources=devices(1)), pod("late", requests=devices(1)))
    sim.run()
    assert "Insufficient example.com/device-0" in sim.why("late")[1]
    assert sim.state.quotas.usage_of("root").used == {"cpu": 1000, "pods": 1, "example.com/device-0": 1}
    sim.check()


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize(("held", "asked", "fits"), [(1, 1, 0), (1, 2, 1), (1, "", 0), ("", 2, 0)])
def test_host_ports_clash_however_many_a_bound_pod_has(start, count, held, asked, fits):
    def listening(name, address, count, **spec):
        ports = [{"hostPort": 80 + n, "hostIP": address and f"127.0.0.{address}"} for n in range(count)]
        return pod(name, containers=[container("main", ports=ports)], **spec)

    sim = start(node("n1"), listening("bound", held, count, nodeName="n1"), listening("new", asked, 1))
    assert len(sim.placements()) == 1 + fits


def test_one_limit_covers_every_list_but_not_a_pod_that_is_bound(start):
    many = {"tolerations": [{"key": f"key-{number}"} for number in range(9000)]}
    sim = start(node("n1", 4), pod("past", **many), pod("bound", 3, nodeName="n1", **many), pod("two", 2))
    assert sim.placements().keys() == {"bound"}
    assert sim.why("past")[1].endswith("values that scheduling reads; the limit is 8192")


def test_a_pod_with_many_terms_preempts_for_them_and_is_woken_for_them(start):
    shunning = apart([term(number) for number in range(100)])
    peers = (pod(f"peer-{n}", labels={f"key-{n}": "yes"}, nodeName=f"n{n}", priority=9 * n) for n in (0, 1))
    sim = start(node("n0"), node("n1"), *peers, pod("strong", priority=5, labels={"key-7": "yes"}, **shunning))
    assert (sim.evicted, sim.placements()["strong"]) == (["peer-0"], "n0")
    sim.add(pod("weak", **shunning))
    sim.run()
    assert "weak" not in sim.placements()
    sim.delete("peer-1")
    sim.run()
    assert sim.placements()["weak"] == "n1"
    assert not sim.state.affinity.tracked


@pytest.mark.parametrize("home", [None, "n1"])
def test_nothing_of_a_bulky_pod_is_kept_once_it_has_gone(start, home):
    sim = start(node("n1", resources={"example.com/gpu": 1}), pod("other"))
    terms = [term(0) | {"labelSelector": {"matchLabels": {f"bulky-{n:030}": "yes" for n in range(500)}}}]
    sim.add(pod("p", requests={"example.com/gpu": 1}, nodeName=home, **apart(terms)))
    sim.run()
    key = sim.entry("p").pod.signature.affinity.apart[0].selector.requirements[0]
    sim.delete("p")
    sim.run()
    sim.decisions.clear()
    assert sys.getrefcount(key) == 2  # ours, and the argument


def test_the_claims_of_a_pod_that_is_refused_unread_are_not_indexed(start):
    claims = [{"name": f"c{n}", "resourceClaimName": f"c{n}"} for n in range(MOST_VALUES)]
    sim = start(node("n1"), pod("p", resourceClaims=claims))
    assert f"the limit is {MOST_VALUES}" in sim.why("p")[1]
    assert not sim.state.of(Devices).naming


def test_the_memos_let_go_of_a_burst_that_has_gone_but_outlast_steady_churn(start):
    sim = start(node("n1"), *(pod(f"p{n}", f"{n + 1}m") for n in range(2 * memos.MANY_PODS)))
    before = memos.generation
    for n in range(2 * memos.MANY_PODS):
        sim.add(pod(f"q{n}"))
        sim.delete(f"q{n}")
    assert memos.generation == before
    for n in range(memos.MANY_PODS):
        sim.delete(f"p{n}")
    assert memos.generation == before + 1


@pytest.mark.parametrize(
    ("notes", "told"),
    [
        (declaring(*(task_group(f"g{n}", 1) for n in range(129)), member_of="g0"), "129 task groups; the limit is 128"),
        (declaring(task_group("g", 1, labels=yes(5000)), member_of="g"), "values; the limit is 4096"),
        (declaring(task_group("g", 1), member_of="g") | {GANG_PARAMETERS: " " * 250_000}, "the limit is 1024"),
    ],
    ids=["groups", "values", "parameters"],
)
def test_a_gang_s_declaration_has_limits_too(start, notes, told):
    sim = start(node("n1"), pod("p", annotations=notes))
    assert told in sim.why("p")[1]


def test_large_rules_are_first_counted_in_a_long_turn(start, monkeypatch):
    monkeypatch.setattr(evaluator, "MANY_LABEL_GROUPS", 1)
    sim = start(node("n1"), *(pod(name, labels={"id": name}, nodeName="n1") for name in "ab"))
    sim.add(*(pod(name, **apart([term(n) for n in range(100)])) for name in ("first", "second")))
    sim.planner.update(*sim.context.take_changes(), sim.now)

    def turn(**where):
        plan = sim.planner.plan(sim.state, sim.now, lambda _: True, **where)
        sim.context.assume(plan.base, plan.state)
        return [each.entry.pod.name for each in plan.decisions], sim.planner.next_is_long

    assert turn(overdue=lambda: False) == ([], True)
    assert turn() == (["first"], False)
    assert turn(overdue=lambda: False) == (["second"], False)
