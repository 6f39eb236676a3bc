"""The search for a gang's placement. Set GANG_CASES=1000 for the whole comparison, and -s to see the shares."""

import os
from collections import Counter

import pytest

from shim.framework.settings import Settings
from shim.planner.decisions import Bind, Wait
from shim.planner.search import budget
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.devices import device_claim, device_class, device_slice
from shim.sandbox.objects import HOST, ZONE, node, pod
from tests.evaluating import apart, spread, term, together
from tests.planner import placement_reference as reference
from tests.planner.builders import nodes, pod_group, queued
from tests.planner.placement_cases import manifests, queue_file, random_case
from tests.plugins.predicates.dra.cluster import with_uid
from tests.simulation import Simulation
from tests.volumes import builders as storage

CASES = int(os.environ.get("GANG_CASES", "150"))


def verdict(case):
    sim = Simulation(*manifests(case), queues=queue_file(case), settings=Settings(honour_delays=False))
    decisions = [each for _ in range(3) for each in sim.step()]  # a gang may take a turn before it is tried
    by_name = {each.name: each for each in (*case.members, *case.nodes)}
    binds = [(by_name[e.entry.pod.name], by_name[e.entry.node]) for e in decisions if isinstance(e, Bind)]
    if binds:
        return "placed" if reference.is_valid(case, binds) else "wrongly placed"
    if any("gave up" in each.message for each in decisions if isinstance(each, Wait)):
        return "gave up"
    return "missed" if reference.fits(case) else "does not fit"


def test_the_verdict_is_that_of_brute_force():
    verdicts = {seed: verdict(random_case(seed)) for seed in range(CASES)}
    print(counts := Counter(verdicts.values()))
    assert {seed: each for seed, each in verdicts.items() if each not in ("placed", "does not fit")} == {}
    assert min(counts["placed"], counts["does not fit"]) > CASES / 5


def sized(name, sizes, namespace="default", **fields):
    """A gang whose members have labels of their own, as a Job's do."""
    group = pod_group(name, len(sizes))
    group["metadata"]["namespace"] = namespace
    labels = [{POD_GROUP: name, "app": name, "index": str(number)} for number in range(len(sizes))]
    pods = zip(sizes, labels, strict=True)
    return [
        group,
        *(queued(f"{name}-{of['index']}", "", cpu, labels=of, namespace=namespace, **fields) for cpu, of in pods),
    ]


def messages(sim, name):
    return [each.message for each in sim.decisions if isinstance(each, Wait) and each.entry.pod.name == f"{name}-0"]


EXACT = [7, 5, 4, 4, 3, 3]
"""Two nodes of 13 hold these only as 7 + 3 + 3 and 5 + 4 + 4."""
HARD = [2, 4, 6, 8] * 4
"""They add up to 80. Being even, they fill only 78 of nodes with an odd size that add up to 84."""
ODD_NODES = [node(f"odd{size}", size) for size in (9, 11, 13, 15, 17, 19)]


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "STEPS", 200)
    monkeypatch.setattr(budget, "STEPS_A_SECOND", 4)


def test_eight_shapes_that_fit_only_exactly_are_placed_among_many_full_nodes(start):
    sizes = [f"{1000 * size + extra}m" for size in EXACT for extra in (0, 1)]
    sim = start(*nodes(4, "13003m"), *(node(f"small{n}", 1) for n in range(100)), *sized("g", sizes))
    assert len(sim.placements()) == 12


@pytest.mark.parametrize(
    ("sizes", "fields"),
    [
        ([6] * 8 + [7] * 5, {}),
        ([1, 2] * 41, {}),
        ([1] * 12 + [2], {"affinity": apart(term("g", HOST))}),
        ([1] * 4, {"affinity": apart(term("g", ZONE))}),
        ([1] * 6, {"affinity": apart(term("g", HOST)) | together(term("g", ZONE))}),
        ([10] * 9, {"topologySpreadConstraints": [spread("g", ZONE)]}),
    ],
    ids=["slots", "total", "one a node", "one a zone", "no zone is large enough", "spread"],
)
def test_a_gang_that_plainly_cannot_fit_fails_without_a_step(start, monkeypatch, sizes, fields):
    monkeypatch.setattr(budget, "STEPS", 0)
    machines = [node(f"n{n}", 10, labels={ZONE: zone}) for n, zone in enumerate("aaaaabbbbbcc")]
    sim = start(*machines, *sized("g", sizes, **fields))
    assert "fit together" in messages(sim, "g")[-1]


def test_past_its_budget_the_search_says_that_it_gave_up(start, small_budget):
    sim = start(*ODD_NODES, *sized("g", HARD))
    assert messages(sim, "g")[-1] == (
        "the search for a placement gave up, since it reached its limit of 200 steps; the gang may yet fit"
    )


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr(budget, "STEPS_A_TURN", 2)


def test_other_pods_are_placed_during_a_search_and_nobody_is_evicted_before_its_end(start, short_turns):
    sim = start(*nodes(2, 13), node("small", 4), pod("low", 3, nodeName="small"), *sized("g", EXACT, priority=1))
    assert messages(sim, "g") == ["the search for a placement is under way"]
    sim.add(pod("other", 1, namespace="other", nodeSelector={HOST: "small"}))
    sim.run()
    assert sim.placements().keys() == {"low", "other"}
    sim.run(5)
    assert (len(sim.placements()), sim.evicted) == (8, [])


def test_a_placement_whose_room_is_taken_during_the_search_is_not_used(start, short_turns):
    sim = start(*nodes(2, 13), *sized("g", EXACT))
    sim.add(pod("other", 1, nodeName="n1"))
    sim.run(5)
    assert sim.placements().keys() == {"other"} and "fit together" in messages(sim, "g")[-1]


def test_room_that_comes_free_during_a_search_is_not_missed(start, short_turns):
    machines = [node("n1", 13), node("n2", 14), pod("other", 1, nodeName="n1")]
    sim = start(*machines, *sized("g", [7, 5, 5, 3, 3, 3]))
    sim.delete("other")
    sim.run(5)
    assert len(sim.placements()) == 6


def test_members_with_like_ephemeral_volumes_are_one_shape(start):
    sizes = EXACT + ["1m"] * 30
    volumes = storage.ephemeral_user("", storage.DYNAMIC)["spec"]["volumes"]
    sim = start(*nodes(2, "13015m"), storage.dynamic_class(), *sized("g", sizes, volumes=volumes))
    for number in range(len(sizes)):
        claim = storage.claim(f"g-{number}-scratch", storage.DYNAMIC)
        owner = {"kind": "Pod", "name": f"g-{number}", "uid": sim.entry(f"g-{number}").pod.uid, "controller": True}
        claim["metadata"]["ownerReferences"] = [owner]
        sim.add(claim)
    assert sum(isinstance(each, Bind) for _ in range(3) for each in sim.step()) == len(sizes)


def test_members_with_device_claims_of_their_own_are_not_held_to_the_first_ones_node(start):
    group, *pods = sized(
        "g", [7, 7, 5, 5, 4, 4, 4, 4, 3, 3, 3, 3], resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}]
    )
    sim = start(device_class(), *nodes(4, 13), *(device_slice(f"n{n}", 4) for n in "1234"))
    for each in map(with_uid, pods):
        name = each["metadata"]["name"]
        claim = device_claim(name)
        claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": name, "uid": name, "controller": True}]
        sim.add(claim, each | {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}})
    sim.add(group)
    assert sum(isinstance(each, Bind) for _ in range(3) for each in sim.step()) == len(pods)


def test_a_namespace_that_has_searched_its_share_waits_and_others_do_not(start, small_budget):
    pools = [
        node(f"{p}{n}", 13, labels={"pool": p}, taints=[{"key": "k", "effect": "NoSchedule"}])
        for p in "ab"
        for n in "12"
    ]
    sim = start(*ODD_NODES, *pools, *sized("hard", HARD))
    for name, namespace in (("a", "default"), ("b", "other")):
        sim.add(*sized(name, EXACT, namespace, nodeSelector={"pool": name}, tolerations=[{"operator": "Exists"}]))
    sim.run()
    assert {name[0] for name in sim.placements()} == {"b"}
    assert "its namespace has used its share" in messages(sim, "a")[-1]
    sim.run(120)
    assert {name[0] for name in sim.placements()} == {"a", "b"}


@pytest.mark.parametrize(("mode", "used"), [("ReadWriteMany", {"b1", "b2", "b3"}), ("ReadWriteOnce", set())])
def test_members_that_share_a_claim_agree_on_a_zone(mode, used):
    machines = [node("a1", 4, labels={ZONE: "a"}), *(node(f"b{n}", 2, labels={ZONE: "b"}) for n in "123")]
    pods = [storage.user(f"g-{n}", "data", cpu=2, labels={POD_GROUP: "g"}) for n in range(3)]
    claim = storage.claim("data", storage.DYNAMIC, mode=mode)
    sim = Simulation(*machines, storage.dynamic_class(), claim, pod_group("g", 3), *pods)
    entries = [each.entry for _ in range(3) for each in sim.step() if isinstance(each, Bind)]
    assert {entry.node for entry in entries} == used
    assert len({choice.node or entry.node for entry in entries for choice in entry.choices}) == bool(used)
