import json
from random import Random

import pytest
from msgspec.structs import replace

from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import TopologyRequest
from shim.framework.settings import Settings
from shim.plugins.domains.racks import annotations as kueue
from shim.plugins.domains.racks import plugin, source
from shim.plugins.domains.racks.report import Roomiest, Spread, report
from shim.plugins.gangs.coscheduling import POD_GROUP, Coscheduling
from shim.sandbox.objects import HOST, ZONE, node, pod
from tests.planner.builders import declaring, driver, gang, pod_group, queued, task_group
from tests.planner.test_gang_apis import native_group, native_pods, volcano_group, volcano_pods
from tests.planner.test_gang_life import led
from tests.simulation import Simulation

INDEX = "batch.kubernetes.io/job-completion-index"
IN_A_RACK = {kueue.REQUIRED: "rack"}


def tree(cpu=1, levels=("block", "rack"), **blocks):
    """`a=[2, 3]` is a block with racks of 2 and 3 nodes. The last of them is a1-2. Racks' names repeat."""
    return [
        node(f"{block}{rack}-{number}", cpu, labels={levels[0]: block, levels[1]: f"r{rack}", ZONE: f"z{number % 2}"})
        for block, sizes in blocks.items()
        for rack, size in enumerate(sizes)
        for number in range(size)
    ]


def ranked(rank, name="g", cpu=1, labels=None, **fields):
    return pod(f"{name}-{rank}", cpu, labels={POD_GROUP: name, INDEX: str(rank), **(labels or {})}, **fields)


def job(count, minimum=None, name="g", **fields):
    pods = [ranked(rank, name, **fields) for rank in range(count)]
    Random(0).shuffle(pods)
    return [pod_group(name, minimum or count), *pods]


def start(*objects, levels=("block", "rack"), seconds=0):
    sim = Simulation(*objects, settings=Settings(topology_levels=levels))
    sim.run(seconds)
    return sim


def racks(sim, name="g"):
    """In the order of the ranks."""
    placed = {int(pod.rpartition("-")[2]): at for pod, at in sim.placements().items() if pod.startswith(f"{name}-")}
    return [placed[rank].partition("-")[0] for rank in sorted(placed)]


def asking(monkeypatch, **request):
    read, topology = Coscheduling.read, TopologyRequest(field="spec.topology", **request)
    monkeypatch.setattr(Coscheduling, "read", lambda *args: replace(read(*args), topology=topology))


class TestFewest:
    @pytest.mark.parametrize(
        ("size", "expected"),
        [
            (2, ["a0"] * 2),
            (3, ["b1"] * 3),
            (6, ["b0"] * 4 + ["b1"] * 2),
            (8, ["a0", "a0", "a1", "a1", "a2", "a2", "a3", "a3"]),
        ],
    )
    def test_blocks_come_before_racks_and_racks_before_the_fit(self, size, expected):
        found = racks(start(*tree(a=[2, 2, 2, 2], b=[4, 3]), *job(size)))
        assert found == sorted(found) and set(found) == set(expected) and len(found) == size

    @pytest.mark.parametrize(
        "levels",
        [
            ("cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"),
            ("topology.k8s.aws/network-node-layer-2", "nvidia.com/gpu.clique"),
            ("fabric.topograph.run/tier-1", "fabric.topograph.run/tier-0"),
        ],
    )
    def test_known_labels_need_no_flag_and_an_empty_flag_turns_them_off(self, levels):
        objects = [*tree(levels=levels, a=[2, 2], b=[3]), *job(3)]
        assert racks(start(*objects, levels=None)) == ["b0"] * 3
        assert len(set(racks(start(*objects, levels=())))) == 2

    def test_nodes_without_labels_are_not_one_rack_but_are_used(self):
        nodes = [*tree(a=[2, 2]), *(node(f"x-{number}", 1) for number in range(3))]
        assert set(racks(start(*nodes, *job(3)))) == {"a0", "a1"}
        assert len(racks(start(*nodes, *job(7)))) == 7

    def test_a_leader_of_another_shape_shares_the_rack(self):
        leader = pod("g-9", "900m", labels={POD_GROUP: "g"})
        assert racks(start(*tree(a=[3, 4]), *job(3, minimum=4), leader)) == ["a1"] * 4

    def test_a_small_launcher_takes_no_node_of_its_own(self):
        launcher = pod("g-9", "100m", labels={POD_GROUP: "g"})
        assert racks(start(*tree("1500m", a=[4, 3]), *job(3, minimum=4), launcher)) == ["a1"] * 4

    def test_members_that_cannot_share_a_node_are_counted_one_to_a_node(self):
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {POD_GROUP: "g"}}}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        assert racks(start(*tree(4, a=[1, 2, 3]), *job(3, affinity=apart))) == ["a2"] * 3

    def test_members_beyond_the_minimum_find_room_beside_the_others(self):
        assert racks(start(*tree(a=[2, 4, 5]), *job(4, minimum=2))) == ["a1"] * 4

    @pytest.mark.parametrize("minimum", [6, 3])
    @pytest.mark.parametrize("restart", [False, True])
    def test_a_replacement_goes_back_to_its_rack(self, minimum, restart):
        sim = start(*tree(a=[3, 3]), *job(6, minimum))
        before = racks(sim)
        sim.add(*tree(8, a=[0, 0, 1], b=[1]))
        sim.delete("g-1", "g-4")
        if restart:
            sim.restart()
        sim.add(ranked(4), ranked(1))
        sim.run()
        assert racks(sim) == before


def test_a_gang_that_is_too_large_to_look_at_whole_still_fills_rack_after_rack(monkeypatch):
    monkeypatch.setattr(plugin, "_MOST_LOOKS", 0)
    monkeypatch.setattr(source, "layouts", lambda *_: [])
    sim = start(*tree(a=[3, 3, 3], b=[3, 3, 3]), *gang("g", 6))
    assert len(used := set(racks(sim))) == 2 and len({rack[0] for rack in used}) == 1


def test_the_members_of_a_slice_are_one_shape_to_the_search():
    notes = {kueue.SLICE_LEVEL: "rack", kueue.SLICE_SIZE: "18"}
    pods = [ranked(rank, cpu=cpu, annotations=notes) for rank, cpu in enumerate([7, 5, 4, 4, 3, 3] + ["1m"] * 30)]
    sim = start(*tree("13015m", a=[2]), pod_group("g", 36), *pods, seconds=5)
    assert len(sim.placements()) == 36


class TestRequired:
    def test_it_waits_for_one_rack_and_says_how_far_the_roomiest_goes(self):
        sim = start(*tree(a=[2, 3], b=[2, 2]), *job(4, annotations=IN_A_RACK))
        assert not sim.placements()
        assert "only 3 of the 4" in sim.why("g-0")[1]
        assert f"outside rack a/r1, and the annotation {kueue.REQUIRED} requires one" in sim.why("g-0")[1]
        sim.add(*tree(a=[2, 4]))
        sim.run()
        assert racks(sim) == ["a1"] * 4

    def test_a_preferred_level_never_waits(self):
        assert len(racks(start(*tree(a=[2], b=[2]), *job(4, annotations={kueue.PREFERRED: "rack"})))) == 4

    def test_later_members_keep_to_the_rack_until_the_others_have_gone(self):
        sim = start(*tree(a=[2, 2]), *job(3, minimum=1, annotations=IN_A_RACK))
        [rack] = set(racks(sim))
        assert len(sim.placements()) == 2
        sim.add(*(node(f"{rack}-{number}", 1, unschedulable=True) for number in range(2)))
        sim.delete(*sim.placements())
        sim.run()
        assert set(racks(sim)) == {"a0", "a1"} - {rack}

    def test_each_pod_set_has_its_own_rack_unless_they_name_a_group(self):
        def placed(**notes):
            roles = [{"spark-role": "ab"[rank // 2]} for rank in range(4)]
            pods = [ranked(rank, labels=roles[rank], annotations=IN_A_RACK | notes) for rank in range(4)]
            return racks(start(*tree(a=[1, 3, 2]), pod_group("g", 4), *pods))

        assert sorted(placed()) == ["a1", "a1", "a2", "a2"] and placed()[0] == placed()[1]
        assert placed(**{kueue.GROUP: "both"}) == []

    def test_it_evicts_within_one_rack_though_there_is_room_elsewhere(self):
        low = [pod(f"low{number}", 1, nodeName=f"a1-{number}") for number in range(2)]
        sim = start(*tree(a=[2, 3, 2]), *low, *job(3, annotations=IN_A_RACK, priority=5))
        assert (racks(sim), sorted(sim.evicted)) == (["a1"] * 3, ["low0", "low1"])

    def test_it_reserves_within_one_rack(self):
        busy = [pod(f"busy{number}", 1, nodeName=f"a1-{number}") for number in range(2)]
        sim = start(*tree(a=[2, 3, 2]), *busy, *job(3, annotations=IN_A_RACK), seconds=600)
        sim.delete("busy0")
        sim.add(pod("small", "100m", nodeSelector={"rack": "r0"}))
        sim.run(1)
        assert sorted(hold.node for hold in sim.state.holds.values()) == ["a1-0", "a1-1", "a1-2"]

    @pytest.mark.parametrize(
        ("request_", "expected"),
        [
            ({"label": "rack"}, 0),
            ({"label": "block"}, 4),
            ({"tier": 1}, 0),
            ({"tier": 2}, 4),
            ({"tier_name": "rack"}, 0),
            ({"tier": 1, "required": False}, 4),
        ],
    )
    def test_a_group_can_require_a_level(self, monkeypatch, request_, expected):
        asking(monkeypatch, **{"required": True} | request_)
        assert len(racks(start(*tree(a=[2, 2], b=[3]), *job(4)))) == expected

    @pytest.mark.parametrize("levels", [(), ("block", "rack")])
    def test_a_label_that_is_no_level_has_a_domain_for_each_value(self, monkeypatch, levels):
        asking(monkeypatch, required=True, label=ZONE)
        sim = start(*tree(a=[2, 1], b=[3]), *job(4), levels=levels)
        assert sorted(sim.placements().values()) == ["a0-0", "a1-0", "b0-0", "b0-2"]

    @pytest.mark.parametrize("request_", [{"label": "row"}, {"tier_name": "row"}, {"tier": 1}])
    def test_an_unknown_level_makes_the_gang_wait(self, monkeypatch, request_):
        asking(monkeypatch, required=True, **request_)
        sim = start(*tree(a=[2]), *job(2), levels=())
        assert not sim.placements() and "spec.topology names" in sim.why("g-0")[1]

    @pytest.mark.parametrize(
        "objects",
        [
            [native_group(schedulingConstraints={"topology": [{"key": "rack"}]}), *native_pods()],
            [volcano_group(networkTopology={"mode": "hard", "highestTierAllowed": 1}), *volcano_pods()],
        ],
        ids=["Kubernetes", "Volcano"],
    )
    def test_a_pod_groups_own_field_is_obeyed(self, objects):
        sim = start(*tree(a=[2, 2]), *objects)
        assert not sim.placements()
        sim.add(*tree(b=[3]))
        sim.run()
        assert racks(sim) == ["b0"] * 3

    @pytest.mark.parametrize("notes", [{}, IN_A_RACK])
    def test_a_leader_starts_in_a_rack_with_room_for_its_followers(self, notes):
        first, followers = led("g", labels={"leaderworkerset.sigs.k8s.io/worker-index": "0"}, annotations=notes)
        sim = start(*tree(a=[1, 2, 3]), *first, seconds=10)
        assert racks(sim) == ["a2"]
        sim.add(*followers)
        sim.run()
        assert racks(sim) == ["a2"] * 3

    def test_pods_that_kueue_has_pinned_follow_their_selectors(self):
        notes = IN_A_RACK | {kueue.WORKLOAD: "w"}
        pods = [ranked(rank, annotations=notes, nodeSelector={HOST: f"a{rank}-0"}) for rank in range(2)]
        assert racks(start(*tree(a=[2, 2]), pod_group("g", 2), *pods)) == ["a0", "a1"]

    def test_a_controllers_pod_that_is_in_no_gang_waits(self):
        alone = pod("p", 1, annotations=IN_A_RACK)
        alone["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "j", "uid": "j", "controller": True}]
        assert "this pod is in none" in start(*tree(a=[2]), alone).why("p")[1]


class TestSlices:
    PAIRS = {kueue.SLICE_LEVEL: "rack", kueue.SLICE_SIZE: "2"}

    def test_each_run_of_ranks_shares_a_rack(self):
        assert racks(start(*tree(a=[3, 3, 2]), *job(6, annotations=self.PAIRS))) == [f"a{n // 2}" for n in range(6)]
        assert racks(start(*tree(a=[3, 3]), *job(6, annotations=self.PAIRS))) == []

    def test_slices_nest(self):
        nested = json.dumps([{"topology": "block", "size": 4}, {"topology": "rack", "size": 2}])
        found = racks(start(*tree(a=[3, 3], b=[3, 1, 1], c=[6]), *job(8, annotations={kueue.SLICES: nested})))
        assert found == ["a0", "a0", "a1", "a1", "c0", "c0", "c0", "c0"]

    def test_a_jobsets_slice_is_one_job(self):
        labels = [{kueue.JOB_INDEX: str(rank // 2), INDEX: str(rank % 2)} for rank in range(4)]
        pods = [ranked(rank, labels=labels[rank], annotations={kueue.SLICE_LEVEL: "rack"}) for rank in range(4)]
        assert racks(start(*tree(a=[1, 3, 3]), pod_group("g", 4), *pods)) == ["a1", "a1", "a2", "a2"]

    def test_a_replacement_waits_for_room_beside_its_slice(self):
        sim = start(*tree(a=[2, 2]), *job(4, annotations=self.PAIRS))
        sim.add(node(sim.placements()["g-3"], 1, unschedulable=True), *tree(b=[2]))
        sim.delete("g-3")
        sim.add(ranked(3, annotations=self.PAIRS))
        sim.run()
        assert kueue.SLICE_LEVEL in sim.why("g-3")[1]


@pytest.mark.parametrize(
    "notes",
    [
        {kueue.REQUIRED: "a b"},
        {kueue.REQUIRED: "row"},
        {kueue.REQUIRED: "rack", kueue.PREFERRED: "block"},
        {kueue.UNCONSTRAINED: "maybe"},
        {kueue.SLICE_LEVEL: "rack"},
        {kueue.SLICE_LEVEL: "row", kueue.SLICE_SIZE: "2"},
        {kueue.SLICE_LEVEL: "rack", kueue.SLICE_SIZE: "2", kueue.INDEX_LABEL: "absent"},
        {kueue.SLICE_SIZE: "0", kueue.SLICE_LEVEL: "rack"},
        {kueue.SLICE_SIZE: "2"},
        {kueue.SLICES: "[{"},
        {kueue.SLICES: "[]"},
        {kueue.SLICES: '[{"topology": "block", "size": 3}, {"topology": "rack", "size": 2}]'},
        {kueue.SLICES: '[{"topology": "rack", "size": 2}, {"topology": "block", "size": 2}]'},
        {kueue.INDEX_OFFSET: "-1"},
    ],
)
def test_a_malformed_annotation_holds_back_only_its_own_pods(notes):
    sim = start(*tree(a=[4]), *job(2, annotations=notes), *job(2, name="h"))
    assert sorted(sim.placements()) == ["h-0", "h-1"]
    assert f"the annotation {next(iter(notes))} " in sim.why("g-0")[1]


class TestPlaceholders:
    def test_they_take_the_fewest_racks(self):
        sim = start(*tree(a=[2, 2], b=[4]), driver("spark", 3), seconds=2)
        assert [at[:2] for at in sim.placements().values()] == ["b0"] * 4

    def worker(self, rank, **notes):
        notes |= declaring(task_group("worker", 6), member_of="worker")
        return queued(f"g-{rank}", app="g", annotations=notes, labels={INDEX: str(rank)})

    def test_a_member_takes_the_one_that_suits_its_rank(self):
        sim = start(*tree(a=[2, 2, 2]), self.worker(3), seconds=2)
        for rank in (5, 0, 2, 4, 1):
            sim.add(self.worker(rank))
            sim.run()
        assert racks(sim) == ["a0", "a0", "a1", "a1", "a2", "a2"] and not sim.placeholders()

    def test_they_keep_to_what_their_members_require(self):
        assert not start(*tree(a=[3, 3]), self.worker(0, **IN_A_RACK), seconds=2).placements()


class TestReport:
    def of(self, sim):
        found = sim.profile.read_gang(sim.state, sim.entry("g-0").gang)
        return report(NodeEvaluator(sim.profile), sim.state, found)

    def test_a_placed_gang_shows_its_domains_against_the_fewest_now(self):
        sim = start(*tree(a=[2], b=[2]), *gang("g", 4))
        assert self.of(sim) == [Spread("block", 2, 2), Spread("rack", 2, 2)]
        sim.add(*tree(a=[2, 2]))
        assert self.of(sim) == [Spread("block", 2, 1), Spread("rack", 2, 2)]

    def test_a_waiting_gang_shows_the_roomiest_domains(self):
        sim = start(*tree(a=[2, 2], b=[3]), *gang("g", 8))
        assert self.of(sim) == [Roomiest("block", "a", 4, 8), Roomiest("rack", "b/r0", 3, 8)]
