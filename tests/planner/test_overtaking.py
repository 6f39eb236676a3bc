"""Namespaces share the planner's time. A slice here is one turn, and takes 10 ms of the hand-set clock."""

import pytest

from shim.model.membership import HOLD
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.model.quantity import CLASS_RESOURCE
from shim.planner.decisions import Bind
from shim.planner.queue import overtaking
from shim.sandbox import devices
from shim.sandbox.objects import GPU, HOST, ZONE, manifest, node, pod
from tests.evaluating import spread
from tests.planner.builders import queued
from tests.queues.files import file, queue
from tests.volumes import builders as storage

BURST = 200


def unfit():
    return [pod(f"unfit-{n}", 99, f"{n + 1}Ki", namespace="noisy") for n in range(BURST)]


def pod_group(name, size, namespace="default"):
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, namespace=namespace, spec={"minMember": size})


def members(name, count, cpu, **fields):
    return [pod(f"{name}-{n}", cpu, labels={"scheduling.x-k8s.io/pod-group": name}, **fields) for n in range(count)]


def binds(sim, slices):
    placed = {}
    for _ in range(slices):
        decisions = sim.plan(enough=lambda _: True)
        placed |= {each.entry.pod.name: each.entry.node for each in decisions if isinstance(each, Bind)}
        sim.now += 0.01
    return placed


def later(sim, *objects):
    sim.now += 5
    sim.add(*objects)


@pytest.mark.parametrize("queues", [None, file(queue("default", max={"vcore": 8}))])
def test_a_burst_of_unfit_pods_delays_no_pod_or_gang_of_another_namespace(start, queues):
    sim = start(node("n1"), queues=queues)
    later(sim, *unfit())
    later(sim, pod("one", 1), pod_group("g", 2), *members("g", 2, 1))
    assert binds(sim, 6).keys() == {"one", "g-0", "g-1"}
    assert sim.planner.has_work


@pytest.mark.parametrize(
    ("nodes", "queues"), [([node("n1", 4)], None), ([node("n1", 64)], file(queue("default", max={"vcore": 4})))]
)
def test_room_or_quota_that_is_short_goes_by_the_order(start, nodes, queues):
    sim = start(*nodes, queues=queues)
    later(sim, *unfit())
    later(sim, pod("older", 3, namespace="noisy"))
    later(sim, pod("younger", 3))
    assert binds(sim, 2 * BURST).keys() == {"older"}


def test_a_limit_that_is_short_of_one_resource_holds_up_only_the_pods_that_use_it(start):
    sim = start(node("n1", 64, resources={GPU: 8}), queues=file(queue("default", max={"vcore": 64, GPU: 1})))
    later(sim, *unfit())
    later(sim, pod("older", 1, requests={GPU: 1}, namespace="noisy"))
    later(sim, pod("younger", 1, requests={GPU: 1}), pod("plain", 1))
    assert binds(sim, 6).keys() == {"plain"}
    assert binds(sim, 2 * BURST).keys() == {"older"}


@pytest.mark.parametrize("classes", [("short", "ample"), ("ample", "short")])
def test_no_gang_overtakes_under_a_limit_that_is_short_of_the_devices_of_any_member(start, classes):
    queues = file(queue("default", max={CLASS_RESOURCE + "short": 1}))
    sim = start(node("n1", 64), devices.device_slice("n1", 8), *map(devices.device_class, classes), queues=queues)
    later(sim, *unfit())
    claim = devices.device_claim("older", devices.request(of="short"), namespace="noisy")
    later(sim, claim, pod("older", 1, namespace="noisy", resourceClaims=devices.claims("older")))
    gang = members("g", 2, 1)
    for member, name in zip(gang, classes, strict=True):
        member["spec"]["resourceClaims"] = devices.claims(name)
    later(sim, *(devices.device_claim(name, devices.request(of=name)) for name in classes), pod_group("g", 2), *gang)
    assert binds(sim, 2 * BURST).keys() == {"older"}


def first_of(*classes):
    return {"name": "gpu", "firstAvailable": [{"name": name, "deviceClassName": name} for name in classes]}


ONE, ALL = devices.request(of="short"), devices.request(of="short", allocationMode="All")


@pytest.mark.parametrize(
    ("older", "newer"), [(ONE, first_of("short", "ample")), (first_of("short", "ample"), ONE), (ALL, ONE), (ONE, ALL)]
)
def test_a_claim_whose_cost_depends_on_the_node_counts_as_the_most_against_overtaking(start, older, newer):
    most = 2 if ALL in (older, newer) else 1
    queues = file(queue("default", max={CLASS_RESOURCE + "short": most}))
    slices = [devices.device_slice(name, 2) for name in ("n1", "n2")]
    sim = start(node("n1", 64), node("n2", 64), *slices, *map(devices.device_class, ("short", "ample")), queues=queues)
    later(sim, *unfit())
    claim = devices.device_claim("older", older, namespace="noisy")
    later(sim, claim, pod("older", 1, namespace="noisy", resourceClaims=devices.claims("older")))
    later(sim, devices.device_claim("newer", newer), pod("newer", 1, resourceClaims=devices.claims("newer")))
    assert next(iter(binds(sim, 2 * BURST))) == "older"


def test_a_pod_that_overtakes_leaves_alone_the_node_that_one_ahead_needs(start):
    sim = start(node("large", 64, labels={"pool": "a"}), node("small", 4))
    later(sim, *unfit(), pod("whole", 64, namespace="noisy", nodeSelector={"pool": "a"}))
    later(sim, pod("younger", 1))
    assert binds(sim, 6) == {"younger": "small"}
    assert binds(sim, BURST) == {"whole": "large"}


def test_a_pod_without_room_on_its_own_nodes_keeps_no_smaller_one_off_them(start):
    pool = {"pool": "a"}
    sim = start(node("elsewhere", 16), *(node(f"n{n}", 4, labels=pool) for n in range(3)))
    later(sim, *unfit(), pod("whole", 16, namespace="noisy", nodeSelector=pool))
    later(sim, pod("younger", 1, nodeSelector=pool))
    assert binds(sim, 6) == {"younger": "n0"}


@pytest.mark.parametrize(("selector", "placed"), [({"pool": "b"}, {"younger"}), (None, set())])
def test_a_backlog_makes_room_contended_only_on_the_nodes_that_it_can_use(start, selector, placed):
    sim = start(node("a", 4, labels={"pool": "a"}), node("b", 4, labels={"pool": "b"}))
    later(sim, *unfit())
    later(sim, *(pod(f"older-{n}", 1, namespace="noisy", nodeSelector=selector) for n in range(20)))
    later(sim, pod("younger", 1, nodeSelector={"pool": "a"}))
    assert binds(sim, 6).keys() == placed


def test_a_spread_backlog_is_a_rival_also_in_the_zones_where_only_its_later_pods_can_go(start):
    web = {"namespace": "noisy", "labels": {"app": "web"}}
    sim = start(*(node(zone, 4, labels={ZONE: zone}) for zone in "ab"), pod("first", 1, nodeName="b", **web))
    later(sim, *unfit())
    later(sim, *(pod(f"older-{n}", 1, topologySpreadConstraints=[spread("web", ZONE)], **web) for n in range(20)))
    later(sim, pod("younger", 1, nodeSelector={ZONE: "b"}))
    assert binds(sim, 6) == {}


def test_a_pod_with_room_elsewhere_leaves_a_spread_backlog_its_later_zones(start):
    web = {"namespace": "noisy", "labels": {"app": "web"}}
    zones = (node(zone, 8, labels={ZONE: zone}) for zone in "ab")
    sim = start(*zones, pod("first", 1, nodeName="b", **web), node("c", 90), pod("half", 45, nodeName="c"))
    later(sim, *unfit())
    later(sim, *(pod(f"older-{n}", 1, topologySpreadConstraints=[spread("web", ZONE)], **web) for n in range(20)))
    later(sim, pod("younger", 1))
    assert binds(sim, 6) == {"younger": "c"}


@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize(("namespace", "placed"), [("default", {"elsewhere"}), ("other", {"elsewhere", "slow"})])
def test_no_pod_overtakes_on_the_room_that_an_older_job_of_its_namespace_will_reserve(
    start, as_gang, namespace, placed
):
    def timed(hours, **fields):
        return {"annotations": {RUN_TIME_ANNOTATION: f"{hours}h"}, "nodeSelector": {HOST: "n1"}, **fields}

    sim = start(node("n1", 4), node("n2", 4), pod("running", 3, **timed(10, nodeName="n1")))
    later(sim, *unfit())
    later(sim, pod("head", 4, **timed(5)))
    slow = members("slow", 1, 1, **timed(20, namespace=namespace)) if as_gang else []
    later(sim, pod_group("slow", 1, namespace), *(slow or [pod("slow-0", 1, **timed(20, namespace=namespace))]))
    later(sim, pod("elsewhere", 1, nodeSelector={HOST: "n2"}))
    assert {name.removesuffix("-0") for name in binds(sim, 12)} == placed


def test_a_small_pod_overtakes_on_the_nodes_that_are_too_small_for_the_pods_that_are_short_of_room(start):
    sim = start(node("large", 16), *(node(f"small-{n}", 4) for n in range(20)))
    later(sim, *unfit(), *(pod(f"whole-{n}", 16, f"{n + 1}Ki", namespace="noisy") for n in range(2)))
    later(sim, pod("younger", 1))
    assert binds(sim, 6) == {"younger": "small-0"}
    assert binds(sim, BURST) == {"whole-0": "large"}


def test_a_pod_that_could_not_overtake_tries_again_while_the_backlog_lasts(start):
    sim = start(node("n1", 4))
    later(sim, *unfit())
    later(sim, pod("older", 3, namespace="noisy"))
    later(sim, pod("younger", 3))
    assert binds(sim, 6) == {}
    sim.add(node("n2", 4))
    assert binds(sim, 40).keys() == {"younger"}


def test_a_new_pod_overtakes_before_the_retries_of_many_other_namespaces(start):
    sim = start(node("n1", 4), *(pod(f"large-{n}", 99, namespace=f"team-{n}") for n in range(BURST)))
    sim.planner.requeue_all(sim.state)
    later(sim, pod("new", 1))
    assert binds(sim, 4) == {"new": "n1"}


def tied(queue="noisy", **fields):
    return queued("tied", queue, 16, namespace="noisy", **fields)


def in_noisy(objects):
    for each in objects:
        if each["kind"] == "PersistentVolumeClaim":
            each["metadata"]["namespace"] = "noisy"
        else:
            each["spec"]["claimRef"]["namespace"] = "noisy"
    return objects


BESIDE_PEER = [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "peer"}}}]
TIES = {
    "a volume": [
        *in_noisy(storage.bound("data", "wanted")),
        tied(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    ],
    "pod affinity": [
        pod("peer", namespace="noisy", labels={"app": "peer"}, nodeName="wanted", scheduler="other"),
        tied(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": BESIDE_PEER}}),
    ],
    "its queue's nodes": [queued("anywhere", "noisy", "1m", namespace="noisy"), tied("confined")],
    "a limit by node label": [tied("limited")],
}


@pytest.mark.parametrize("objects", TIES.values(), ids=TIES)
def test_a_pod_that_overtakes_leaves_alone_the_node_that_one_ahead_is_tied_to(start, objects):
    queues = file(
        queue("noisy"),
        queue("confined", properties={"nodes.selector": "pool=a"}),
        queue("limited", max={"vcore@pool=b": 1}),
        queue("quiet"),
    )
    spare = [node(f"spare-{n}", 16, labels={"pool": "b"}) for n in range(4)]
    sim = start(node("wanted", 16, labels={"pool": "a"}), *spare, queues=queues)
    later(sim, *(queued(f"unfit-{n}", "noisy", 99, memory=f"{n + 1}Ki", namespace="noisy") for n in range(20)))
    later(sim, *objects)
    prefers = [
        {"weight": 100, "preference": {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}}
    ]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": prefers}}
    later(sim, queued("younger", "quiet", affinity=affinity))
    assert binds(sim, 6)["younger"] != "wanted"


def test_a_place_that_is_kept_for_an_application_s_grace_is_not_free_for_an_overtaker(start):
    queues = file(queue("a", maxapplications=2, properties={"application.grace": "1h"}))
    sim = start(node("n1"), queued("step", "a", app="flow"), queues=queues)
    sim.delete("step")
    later(sim, *(queued(f"unfit-{n}", "a", 99, memory=f"{n + 1}Ki", namespace="noisy") for n in range(20)))
    later(sim, queued("older", "a", app="older", namespace="noisy"))
    later(sim, queued("younger", "a", app="younger"))
    assert binds(sim, 40).keys() == {"older"}


@pytest.mark.parametrize(
    ("rivals", "woken"),
    [
        ([], True),
        ([pod("older", 3, namespace="noisy")], False),
        ([pod("older", 3, namespace="noisy", annotations={HOLD: "true"})], True),
    ],
)
def test_while_retries_are_put_off_a_quiet_namespace_gets_freed_room_that_nobody_else_wants(start, rivals, woken):
    sim = start(node("n1", 4), pod("running", 4, nodeName="n1"), *unfit(), *rivals)
    later(sim, pod("quiet", 3))
    sim.run()
    sim.delete("running")
    sim.planner.update(*sim.context.take_changes(), sim.now)
    sim.planner.overtaking.wake(sim.state, sim.now)
    assert [group.pods.first() for group in sim.planner.queue.ready()] == [sim.entry("quiet").pod.uid] * woken


def test_a_new_pod_group_retries_its_own_gang_alone(start):
    sim = start(node("n1"), pod_group("large", 2), *members("large", 2, 99), *members("late", 2, 1))
    before = sim.planner.requeuer.futile_turns
    sim.add(pod_group("late", 2))
    sim.run()
    assert sim.placements().keys() == {"late-0", "late-1"}
    assert sim.planner.requeuer.futile_turns == before


def test_a_backlog_of_many_namespaces_is_looked_over_seldom(start, monkeypatch):
    sim = start(node("n1"))
    later(sim, *(pod("unfit", 99, namespace=f"team-{n}") for n in range(BURST)))
    looks, look = [], overtaking.Contention
    monkeypatch.setattr(overtaking, "Contention", lambda *given: looks.append(sim.now) or look(*given))
    binds(sim, 20)
    assert len(looks) == 1


def test_a_backlog_is_not_looked_over_while_its_namespace_is_alone(start, monkeypatch):
    sim = start(node("n1"))
    later(sim, pod("gone", 1), pod_group("g", 2), *members("g", 1, 1))
    sim.delete("gone", "g-0")
    later(sim, *unfit())
    with monkeypatch.context() as patch:
        patch.setattr(sim.planner.queue, "ready", lambda: pytest.fail("it has listed the groups"))
        assert not binds(sim, 20)
    sim.add(pod("one", 1))
    assert binds(sim, 4).keys() == {"one"}
