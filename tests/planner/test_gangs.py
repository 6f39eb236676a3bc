import itertools

import pytest

from shim.framework.domains import DomainRequest
from shim.planner.decisions import Bind
from shim.plugins.domains.self_affinity import self_affinity_domains
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import ZONE, node, pod
from tests.evaluating import apart, term, together
from tests.numa.machines import machine
from tests.numa_hosts import host
from tests.planner.builders import cores, gang, members, nodes, pod_group, queued, replicas, workers
from tests.queues.files import file, queue
from tests.volumes import builders as storage

both_kinds = pytest.mark.parametrize("make", [gang, workers], ids=["PodGroup", "task group"])


def names(stem, count):
    return {f"{stem}-{number}" for number in range(count)}


@both_kinds
@pytest.mark.parametrize("policy", ["fifo", "fair"])
def test_of_two_gangs_of_four_on_six_slots_one_runs_and_the_other_holds_nothing(start, make, policy):
    sim = start(*nodes(6), queues=file(queue("q", properties={"application.sort.policy": policy})))
    for pair in zip(make("a", 4, "q"), make("b", 4, "q"), strict=True):
        sim.add(*pair)
        sim.run()
    assert (sim.placements().keys(), len(sim.state.holds)) == (names("a", 4), 0)
    sim.delete(*names("a", 4))
    sim.run()
    assert (sim.placements().keys(), sim.placeholders()) == (names("b", 4), {})


def test_a_pod_group_waits_for_its_object_and_its_members_and_blocks_nobody(start):
    sim = start(*nodes(4), *members("g", 2), pod("other", 1))
    assert sim.why("g-0") == ("WaitingForGang", "PodGroup default/g does not exist")
    sim.add(pod_group("g", 3))
    sim.run()
    assert sim.why("g-0") == ("WaitingForGang", "only 2 of the 3 pods that the gang needs exist")
    assert sim.placements().keys() == {"other"}
    sim.add(*members("g", 3)[2:])
    sim.run()
    assert len(sim.placements()) == 4


@both_kinds
def test_members_beyond_the_minimum_go_one_by_one(start, make):
    sim = start(*nodes(3), *make("g", 5, minimum=2))
    assert (len(sim.placements()), sim.reasons()) == (3, {"Unschedulable": 2})


def test_min_resources_must_be_free_in_pieces_of_any_size(start):
    group = pod_group("g", 1, minResources={"cpu": "3"})
    sim = start(node("n1", 2), node("n2", 1), pod("a", 1, nodeName="n2"), group, *members("g", 1, cpu=2))
    assert sim.why("g-0")[1] == "the PodGroup's minResources asks for 3 cpu, and its nodes have 2 free"
    sim.delete("a")
    sim.run()
    assert sim.placements() == {"g-0": "n1"}


def test_members_of_mixed_sizes_are_packed_when_spreading_them_fails(start):
    pods = [*members("g", 5, cpu=2)[2:], *members("g", 2, cpu=3)]
    assert len(start(*nodes(2, 6), pod_group("g", 5), *pods).placements()) == 5


def test_a_gang_that_is_affine_to_itself_tries_every_zone(start):
    zones = {"a": (3,), "b": (1, 1), "c": (2, 1, 1)}
    machines = [node(f"{z}{n}", cpu, labels={ZONE: z}) for z, sizes in zones.items() for n, cpu in enumerate(sizes)]
    sim = start(*machines, *gang("g", 4, affinity=together(term("g", ZONE))))
    assert sorted(sim.placements().values()) == ["c0", "c0", "c1", "c2"]


def test_members_that_shun_each_other_need_a_node_each(start):
    sim = start(*nodes(2, 8), *gang("g", 3, affinity=apart(term("g"))))
    assert sim.placements() == {}
    sim.add(node("n3"))
    sim.run()
    assert sorted(sim.placements().values()) == ["n1", "n2", "n3"]


@pytest.mark.parametrize(("size", "placed"), [(2, 2), (3, 0)])
def test_a_gang_must_fit_the_numa_nodes_whole(start, size, placed):
    aligned = gang("g", size, cpu=5, memory="1Gi", guaranteed=True)
    assert len(start(host(machine(8, 8)), *aligned).placements()) == placed


def test_a_gang_starts_only_when_its_queue_has_room_for_all(start):
    sim = start(node("n1"), *replicas("a", 2, "q"), *gang("g", 3, "q"), queues=file(queue("q", max=cores(4))))
    assert sim.reasons() == {"QuotaExceeded": 3}
    sim.delete("a-0")
    sim.run()
    assert sim.reasons() == {}


@both_kinds
def test_after_a_failed_bind_the_member_goes_first_even_before_the_next_wake(start, make):
    sim = start(*nodes(3))
    sim.add(*make("g", 3))
    *sent, failed = sim.step()
    for bind in sent:
        sim.apply(bind)
    sim.run()
    sim.context.forget([failed.entry.pod.uid])
    sim.add(pod("rival", 1, priority=9, preemptionPolicy="Never"))
    state, news = sim.context.take_changes()
    sim.planner.update(state, news, sim.now)
    binds = [each for each in sim.planner.plan(state, sim.now).decisions if isinstance(each, Bind)]
    assert [bind.entry.pod.name for bind in binds] == [failed.entry.pod.name]


def half_bound(start, objects):
    sim = start(*nodes(3))
    sim.add(*objects)
    sim.apply(sim.step()[0])
    sim.restart()
    return sim


@both_kinds
def test_after_a_restart_in_mid_gang_the_rest_go_first(start, make):
    sim = half_bound(start, make("g", 3))
    sim.add(pod("rival", 1, priority=9, preemptionPolicy="Never"))
    sim.run()
    assert sim.placements().keys() == names("g", 3)


@pytest.mark.parametrize(("style", "placed", "failed"), [("Soft", 2, 0), ("Hard", 0, 3)])
def test_a_half_bound_gang_that_lost_its_room_carries_on_or_is_released(start, style, placed, failed):
    sim = half_bound(start, workers("g", 3, style=style))
    sim.delete("n3", kind="Node")
    sim.run(59)
    assert len(sim.placements()) == 1
    sim.run(1)
    assert (len(sim.placements()), len(sim.failed)) == (placed, failed)


@pytest.mark.parametrize(("style", "placed", "failed"), [("Soft", 2, 0), ("Hard", 0, 3)])
def test_the_timeout_starts_when_a_part_of_the_gang_fits(start, style, placed, failed):
    sim = start(*nodes(2), *replicas("a", 2), *workers("g", 3, style=style))
    sim.run(3600)
    sim.delete("a-0", "a-1")
    sim.run(59)
    assert (sim.placements(), sim.failed) == ({}, [])
    sim.run(1)
    assert (len(sim.placements()), len(sim.failed)) == (placed, failed)


def test_a_gang_that_comes_back_after_an_eviction_has_a_new_timeout(start):
    job = workers("g", 2, style="Hard")
    sim = start(node("n1", 1), *job, slow_victims=True)
    sim.add(node("n2", 1))
    sim.run(3600)
    sim.add(queued("urgent", priority=1))
    sim.run()
    sim.add(*workers("g", 4, minimum=2, style="Hard")[2:])
    sim.run(59)
    assert (len(sim.evicted), sim.failed) == (2, [])


def test_a_soft_gang_that_gave_up_is_a_gang_again_when_all_its_pods_are_new(start):
    sim = start(node("n1", 1), *workers("g", 2))
    sim.run(60)
    assert len(sim.placements()) == 1
    sim.add(*workers("g", 4, minimum=2)[2:])
    sim.delete("g-0", "g-1")
    sim.run(59)
    assert sim.placements() == {}


def test_a_hard_gang_that_has_been_whole_is_not_failed_when_a_replacement_finds_no_room(start):
    sim = start(*nodes(2), *workers("g", 2, style="Hard"))
    sim.delete(sim.placements()["g-0"], kind="Node")
    sim.delete("g-0")
    sim.add(*workers("g", 1, minimum=2, style="Hard"))
    sim.run(3600)
    assert (sim.failed, sim.reasons()) == ([], {"Unschedulable": 1})


def test_a_restart_does_not_fail_a_hard_gang_whose_first_members_have_finished(start):
    sim = start(*nodes(3), *workers("g", 5, minimum=3, style="Hard"))
    sim.run(3600)
    sim.delete("g-0")
    sim.add(pod("other", 1, nodeName=next(iter({"n1", "n2", "n3"} - set(sim.placements().values())))))
    sim.restart()
    sim.run(3600)
    assert (sim.failed, sim.reasons()) == ([], {"Unschedulable": 2})


@pytest.mark.parametrize("missing", range(3))
def test_a_member_without_its_ephemeral_claim_does_not_hold_up_the_others(start, missing):
    pods = [storage.ephemeral_user(f"g-{number}", labels={POD_GROUP: "g"}) for number in range(3)]
    sim = start(node("n1"), storage.local_class(), *(storage.volume(f"pv-{n}", "n1") for n in range(3)), *pods)
    for name in names("g", 3) - {f"g-{missing}"}:
        made, owner = storage.claim(f"{name}-scratch"), {"uid": sim.entry(name).pod.uid, "controller": True}
        sim.add(made | {"metadata": made["metadata"] | {"ownerReferences": [owner]}})
    sim.add(pod_group("g", 2))
    sim.run()
    assert sim.placements().keys() == names("g", 3) - {f"g-{missing}"}


def test_packing_a_gang_keeps_its_members_preferences(start):
    def on(pool):
        return {"nodeSelector": {"pool": pool}}

    wanted = {"weight": 100, "preference": {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["b"]}]}}
    prefers = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wanted]}}
    pods = [*members("g", 2, cpu=3, **on("a")), *members("g", 5, cpu=2, **on("a"))[2:]]
    shunned = node("shunned", 1, taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    machines = *nodes(2, 6, labels={"pool": "a"}), shunned, node("preferred", 1, labels={"pool": "b"})
    sim = start(*machines, pod_group("g", 6), *pods, members("g", 6, affinity=prefers)[5])
    assert sim.placements()["g-5"] == "preferred"


def test_min_resources_counts_only_nodes_that_the_gang_can_use(start):
    group = pod_group("g", 1, minResources={"cpu": "32"})
    sim = start(node("n1", 2), node("n2", 64, unschedulable=True), group, *members("g", 1))
    assert sim.why("g-0")[1] == "the PodGroup's minResources asks for 32 cpu, and its nodes have 2 free"


def test_a_rack_is_ruled_out_by_how_many_members_its_nodes_hold(start):
    sim = start(
        *(
            node(f"{rack}{n}", cpu, labels={ZONE: rack})
            for rack, cpu in zip("ab", (3, 4), strict=True)
            for n in range(3)
        )
    )
    sim.add(*members("g", 4, cpu=2, affinity=together(term("g", ZONE))))
    cycle, pods = sim.planner.evaluator.cycle(sim.state), [sim.entry(name) for name in names("g", 4)]
    _, domain = self_affinity_domains(cycle, DomainRequest(pods, [], preempting=False))
    rows = domain.nodes[pods[0].pod.uid].nonzero()[0].tolist()
    assert {sim.state.nodes.names[row] for row in rows} == {"b0", "b1", "b2"}


def test_an_overdue_search_is_dropped_whole_and_gets_a_slice_of_its_own(start):
    sim, evaluations = start(*nodes(4)), itertools.count()
    sim.add(*gang("g", 4))
    sim.planner.update(*sim.context.take_changes(), sim.now)
    sim.planner.requeue(sim.state, sim.now)
    plan = sim.planner.plan(sim.state, sim.now, overdue=lambda: next(evaluations) > 4)
    assert (plan.decisions, plan.state.touched, sim.planner.next_is_long) == ([], {}, True)
    sim.run()
    assert len(sim.placements()) == 4
