"""One long-lived NodeEvaluator, through changes, forks and old snapshots, against an evaluation from scratch."""

from random import Random

import pytest

from shim.planner.status.explain import explain
from shim.sandbox.objects import HOST, ZONE, container, namespace, node, pod
from tests.evaluating import EvaluatedCluster, apart, new_evaluator, preferring, service, spread, term, together
from tests.numa.machines import GPU, machine
from tests.numa_hosts import exporter_zones, host, pinned
from tests.plugins.predicates.naive import World

APPS, NAMESPACES = ("web", "db", "queue"), ("default", "shop")
NODES = [f"n{number}" for number in range(11)]  # more than the columns' first size


def draw_node(random, name):
    chosen = {ZONE: random.choice("abc"), "pool": random.choice("xy")}
    taints = [{"key": key, "effect": random.choice(["NoSchedule", "PreferNoSchedule"])} for key in "tu"]
    return node(
        name,
        random.choice(["4096m", "8192m"]),
        random.choice([4096, 16384]),
        labels={key: value for key, value in chosen.items() if random.random() < 0.85},
        taints=[taint for taint in taints if random.random() < 0.15],
        unschedulable=random.random() < 0.05,
    )


def draw_pod(random, name):
    app, key = random.choice(APPS), random.choice([HOST, ZONE])
    peers = term(app, key, **random.choice([{}, {"namespaceSelector": {"matchLabels": {"tier": "prod"}}}]))
    rules = [
        {"affinity": random.choice([together(peers), apart(peers), preferring(random.randint(-9, 9) or 1, peers)])},
        {"topologySpreadConstraints": [spread(app, key, random.randint(1, 2), hard=random.random() < 0.5)]},
        {"nodeSelector": {"pool": "x"}},
        {"tolerations": [{"key": "t", "operator": "Exists"}]},
    ]
    spec = {field: value for rule in rules if random.random() < 0.35 for field, value in rule.items()}
    ports = [{"hostPort": 80}] * (random.random() < 0.15)
    main = container("main", random.choice(["256m", "2048m"]), 1024, ports=ports)
    labels = {"app": random.choice(APPS)}
    return pod(name, namespace=random.choice(NAMESPACES), labels=labels, containers=[main], **spec)


def of_kind(cluster, kind):
    return {key: manifest for (each, key), manifest in cluster.objects.items() if each == kind}


def change_something(random, cluster, homes):
    """`homes` is the test's own record of where each pod is."""
    name, victim, roll = random.choice(NODES), random.choice([*homes, None]), random.randrange(9)
    if roll < 2 or victim is None:
        cluster.add(draw_node(random, name))
    elif roll == 2 and name in of_kind(cluster, "Node"):
        cluster.delete(name, kind="Node")
    elif roll == 3:
        cluster.add(namespace(random.choice(NAMESPACES), labels={"tier": random.choice(["prod", "test"])}))
    elif roll == 4:
        cluster.add(service(random.choice(APPS), random.choice(NAMESPACES)))
    elif roll == 5:
        cluster.patch(victim, metadata={"labels": {"app": random.choice(APPS)}})
    elif roll == 6:
        cluster.patch(victim, metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"}, spec={"nodeName": homes[victim]})
    elif roll == 7:
        cluster.delete(victim)
        del homes[victim]
    else:
        homes[victim] = name
        cluster.bind(victim, name)


def world_of(cluster, homes):
    nodes = of_kind(cluster, "Node")
    namespaces = {name: each["metadata"]["labels"] for name, each in of_kind(cluster, "Namespace").items()}
    placed = [(cluster.get(key), nodes[home]) for key, home in homes.items() if home in nodes]
    return World(nodes, namespaces, list(of_kind(cluster, "Service").values()), placed)


def compare(evaluator, state, entry, world, manifest):
    fits, explanation, best = world.fits(manifest), explain(evaluator, state, entry), evaluator.select(state, entry)
    assert explanation.fits.keys() == fits
    if not fits:
        assert best is None
        return None
    scores = world.scores(manifest, fits)
    assert len({fit.score - scores[name] for name, fit in explanation.fits.items()}) == 1, (scores, explanation)
    assert best.node == min(fits, key=lambda name: (-scores[name], name))
    return best


@pytest.mark.parametrize("seed", range(12))
def test_masks_and_scores_equal_a_naive_evaluation(seed):
    random, homes, past = Random(seed), {}, []
    cluster = EvaluatedCluster(*(draw_node(random, name) for name in NODES[:6]))
    for number in range(50):
        newcomer = draw_pod(random, f"p{number}")
        key = f"{newcomer['metadata']['namespace']}/p{number}"
        cluster.add(newcomer)
        for _ in range(random.randrange(3)):
            change_something(random, cluster, homes)
        state, entry = cluster.state, cluster.entry(key)
        if homes and random.random() < 0.3:  # a trial that is thrown away, as in preemption
            trial, evicted = state.fork(), random.choice(list(homes))
            trial.unassign([cluster.entry(evicted)])
            rest = {other: home for other, home in homes.items() if other != evicted}
            compare(cluster.evaluator, trial, entry, world_of(cluster, rest), newcomer)
        past.append((state, entry, world_of(cluster, homes), newcomer))
        if random.random() < 0.2:
            compare(cluster.evaluator, *random.choice(past))
        if compare(cluster.evaluator, *past[-1]):
            homes[key] = cluster.assume(key)
    assert len(homes) > 10
    cluster.check()


def draw_topology(random, name):
    sizes = [random.choice([2, 4, 6]) for _ in range(random.choice([1, 2, 4]))]
    policy = random.choice(["single-numa-node", "best-effort"])
    report = machine(*sizes, policy=policy, gpus=[[0]] * random.randrange(3))
    return random.choice(
        [host(report, name, gpus=2)] * 3 + [host(None, name, gpus=2), exporter_zones(*sizes, name=name)]
    )


@pytest.mark.parametrize("seed", range(4))
def test_for_aligned_pods_a_long_lived_evaluator_agrees_with_a_new_one(seed):
    random, cluster, placed = Random(seed), EvaluatedCluster(), []
    for number in range(50):
        name, devices = f"p{number}", {GPU: 1} if random.random() < 0.3 else {}
        cluster.add(pinned(name, random.choice(["500m", 2, 5]), requests=devices))
        cluster.add(draw_topology(random, random.choice(NODES)))
        if placed and random.random() < 0.3:
            cluster.delete(placed.pop(random.randrange(len(placed))))
        state, entry = cluster.state, cluster.entry(name)
        assert cluster.evaluator.select(state, entry) == new_evaluator().select(state, entry)
        assert cluster.explain(name) == explain(new_evaluator(), state, entry)
        if cluster.best(name):
            cluster.assume(name)
            placed.append(name)
    assert len(placed) > 10
    cluster.check()


def test_spread_stays_right_after_hundreds_of_images_have_pushed_its_label_out_of_the_index():
    nodes = [node(name, labels={ZONE: zone}) for name, zone in (("n1", "old"), ("n2", "b"))]
    many = pod("many", containers=[container(f"c{n}") | {"image": f"image-{n}"} for n in range(300)])
    even = pod("a", labels={"app": "web"}, topologySpreadConstraints=[spread("web", ZONE)])
    cluster = EvaluatedCluster(*nodes, many, even, pod("web", labels={"app": "web"}, nodeName="n1"))
    for change in ([], [node("n1", labels={ZONE: "a"})], []):
        cluster.add(*change)
        assert cluster.best("a") == "n2"
    cluster.best("many")
    assert cluster.best("a") == "n2"
