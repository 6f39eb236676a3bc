"""A batch is only a quicker way to the nodes that `select` picks."""

import random

import pytest

from shim.cache.audit import discrepancies
from shim.cache.pod_info import ASSUMED
from shim.framework.batch import batch_nodes
from shim.planner.planner import Planner
from shim.sandbox.objects import HOST, ZONE, manifest, node, pod
from tests.cluster import Cluster
from tests.evaluating import new_evaluator

WEB = {"app": "web"}
ANY_PEER = {"topologyKey": HOST, "labelSelector": {}}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
BINPACKING = "partitions: [{name: default, nodesortpolicy: {type: binpacking}, queues: [{name: default}]}]"


def random_node(rng, number, all_zoned):
    made = node(f"n{number}", rng.choice([2, 4, 16]), rng.choice(["4Gi", "32Gi"]), pods=rng.choice([3, 8, 110]))
    labels = made["metadata"]["labels"]
    labels |= {ZONE: f"z{rng.randrange(3)}"} if all_zoned or rng.random() < 0.7 else {}
    labels |= {"pool": rng.choice("aab")}
    if not all_zoned and rng.random() < 0.1:
        del labels[HOST]
    return made


def random_spec(rng):
    def peers():
        return {"matchLabels": rng.choice([WEB, WEB, {"app": "other"}])}

    def spread(key):
        when = rng.choice([{"whenUnsatisfiable": "ScheduleAnyway"}, {"whenUnsatisfiable": "DoNotSchedule"}])
        if "DoNotSchedule" in when.values():
            when["minDomains"] = rng.choice([1, 1, 4])
        skew = {"maxSkew": rng.randint(1, 3), "nodeAffinityPolicy": rng.choice(["Honor", "Ignore"])}
        return {"topologyKey": key, "labelSelector": peers(), **when, **skew}

    keys = rng.choice([[], [], [ZONE], [HOST], [HOST, ZONE], [HOST, ZONE, "pool"]])
    apart_by = rng.choice([[], [], [HOST], [ZONE], [HOST, "pool"]])
    return {
        "nodeSelector": rng.choice([None, None, {"pool": "a"}]),
        "topologySpreadConstraints": [*map(spread, keys)],
        "affinity": apart(*({"topologyKey": key, "labelSelector": peers()} for key in apart_by)),
    }


def apart(*terms):
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}} if terms else None


def old_pod(rng, number, nodes):
    shuns_web = [{"topologyKey": rng.choice([HOST, ZONE]), "labelSelector": {"matchLabels": WEB}}]
    labels, affinity = {"app": rng.choice(["web", "other"])}, apart(*shuns_web * (rng.random() < 0.05))
    return pod(f"old-{number}", "500m", labels=labels, affinity=affinity, nodeName=f"n{rng.randrange(nodes)}")


def random_cluster(seed):
    rng = random.Random(seed)
    spec, count = random_spec(rng), rng.randint(1, 25)
    soft = any(each["whenUnsatisfiable"] == "ScheduleAnyway" for each in spec["topologySpreadConstraints"])
    all_zoned = soft or rng.random() < 0.5
    size = rng.choice([None, "100m", "700m"]), rng.choice([None, "300Mi", "1Gi"])
    return Cluster(
        *[manifest("v1", "Service", "web", spec={"selector": WEB})] * (rng.random() < 0.7),
        *(random_node(rng, number, all_zoned) for number in range(count)),
        *(old_pod(rng, number, count) for number in range(rng.randrange(20))),
        *(pod(f"web-{i}", *size, labels=WEB, **spec) for i in range(60)),
        queues=BINPACKING if rng.random() < 0.2 else None,
    )


def one_by_one(state, entries, pack):
    evaluator, nodes = new_evaluator(pack=pack), []
    for entry in entries:
        if chosen := evaluator.select(state, entry):
            state.put(chosen)
            nodes.append(chosen.node)
    return nodes


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.parametrize("pack", [False, True], ids=["spread", "pack"])
def test_a_batch_names_the_nodes_that_the_evaluator_picks_one_by_one(seed, pack):
    cluster = random_cluster(seed)
    entries = [cluster.entry(f"web-{i}") for i in range(60)]
    base, fork = cluster.state, cluster.state.fork()

    nodes = list(batch_nodes(new_evaluator(pack=pack), fork, entries[0].pod, len(entries)))

    assert nodes == one_by_one(base.fork(), entries, pack)
    if nodes:
        fork.put_batch([entry.at(name, ASSUMED) for entry, name in zip(entries, nodes, strict=False)])
    assert cluster.context.assume(base, fork)
    cluster.check()


@pytest.mark.parametrize(
    "spec",
    [
        {"containers": [{"name": "main", "ports": [{"hostPort": 80}]}]},
        {"guaranteed": True},
        {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ANY_PEER]}}},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": ANY_PEER}]}}},
        {
            "affinity": apart(
                *({"topologyKey": HOST, "labelSelector": {"matchLabels": {"a": f"{i}"}}} for i in range(99))
            )
        },
        {"resourceClaims": [{"name": "gpu"}]},
    ],
)
def test_pods_that_other_rules_concern_are_left_to_the_evaluator(spec):
    cluster = Cluster(node("n1"), pod("web", 1, "1Gi", **spec))

    assert list(batch_nodes(new_evaluator(), cluster.state, cluster.entry("web").pod, 5)) == []


def test_a_pod_that_a_running_one_prefers_is_left_to_the_evaluator():
    likes_all = {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": ANY_PEER}]}}
    cluster = Cluster(node("n1"), pod("old", affinity=likes_all, nodeName="n1"), pod("web"))

    assert list(batch_nodes(new_evaluator(), cluster.state, cluster.entry("web").pod, 5)) == []


@pytest.mark.parametrize("seed", range(20))
def test_the_planner_decides_the_same_with_runs_as_without(seed):
    cluster = random_cluster(seed)
    cluster.add(*(pod(f"web-3{i}-other", "200m") for i in range(15)), pod("urgent", 1, priority=5))

    def decided(run):
        planner = Planner(cluster.profile)
        planner.update(cluster.state, cluster.state.pending, cluster.now)
        plan = planner.plan(cluster.state, cluster.now, batch=run)
        assert discrepancies(plan.state) == []
        return plan.decisions

    assert decided(64) == decided(1)
