"""Small random gangs for the reference, and the same cases as manifests and a queue file."""

import random
from collections import Counter
from dataclasses import replace

from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import GPU, HOST, ZONE, node
from tests.evaluating import apart, spread, term, together
from tests.planner.builders import declaring, pod_group, queued, task_group
from tests.planner.placement_reference import Case, Node, Pod
from tests.queues.files import file, queue

_APPS = "aab"


def random_case(seed):
    """The nodes are cut to about the size of the gang, since a loose fit tests no search."""
    rng = random.Random(seed)
    rules, roles = rng.choice((0, 0.1, 0.2, 0.3)), rng.choice(([""], [""], ["head", "worker"]))
    shapes = [_pod(rng, rules, rng.choice(roles)) for _ in range(rng.randint(2, 8))]
    members = [
        replace(rng.choice(shapes), name=f"g-{number}") for number in range(rng.randint(3, 8 if rules < 0.2 else 6))
    ]
    sizes = Counter(pod.role for pod in members)
    needs = {role: max(size - rng.choice((0, 0, 0, 1, 2)), 1) for role, size in sizes.items()}
    nodes = [_node(rng, f"n{number}") for number in range(rng.randint(2, 4))]
    others = (replace(_pod(rng, rules, ""), name=f"p{n}", selector={}) for n in range(rng.randint(0, 2)))
    running = [(pod, rng.choice(nodes)) for pod in others]
    planted = [(pod, rng.choice(nodes)) for pod in rng.sample(members, sum(needs.values()))]
    for pod, where in running + planted:
        where.room.update(pod.requests)
    if rng.random() < 0.3:  # nodes that differ only in their labels
        for each in nodes[1:]:
            each.room = (
                each.room | nodes[0].room if any(where is each for _, where in running) else nodes[0].room.copy()
            )
    limits = {}
    for key in (("cpu", ""), ("cpu", "x"), (GPU, "x"), (GPU, "y")) if rng.random() < 0.35 else ():
        used = sum(pod.requests.get(key[0], 0) for pod, where in planted if key[1] in ("", where.labels.get("model")))
        limits |= {key: max(used + rng.choice((-1, 0, 0, 1)), 1)} if rng.random() < 0.5 else {}
    if ("cpu", "") in limits and ("cpu", "x") in limits:
        limits["cpu", "x"] = min(limits["cpu", "x"], limits["cpu", ""])
    return Case(nodes, running, members, needs, limits)


def _node(rng, name):
    labels = {HOST: name, ZONE: rng.choice(("1", "1", "2", "2", "3", "")), "model": rng.choice(("x", "x", "y", ""))}
    room = Counter({"cpu": rng.choice((0, 0, 0, 1)), GPU: rng.choice((0, 0, 1))})
    return Node(name, room, {key: value for key, value in labels.items() if value}, rng.random() < 0.07)


def _pod(rng, chance, role):
    def rule(*more):
        return (rng.choice(_APPS), rng.choice((HOST, ZONE)), *more) if rng.random() < chance else ()

    requests = {"cpu": rng.randint(1, 7)} | ({GPU: rng.randint(1, 3)} if rng.random() < 0.4 else {})
    selector = rng.choice(({"model": "x"}, {ZONE: "1"})) if rng.random() < chance / 2 else {}
    port = rng.choice((80, 81)) if rng.random() < chance else 0
    tolerates = rng.random() < 0.6
    return Pod(
        "", rng.choice(_APPS), requests, role, selector, tolerates, port, rule(), rule(), rule(rng.randint(1, 2))
    )


def queue_file(case):
    most = {r.replace("cpu", "vcore") + (model and f"@model={model}"): size for (r, model), size in case.limits.items()}
    return file(queue("ours", max=most), queue("theirs")) if most else None


def manifests(case):
    for each in case.nodes:
        taints = [{"key": "k", "effect": "NoSchedule"}] * each.tainted
        yield node(each.name, each.room["cpu"], resources={GPU: each.room[GPU]}, labels=each.labels, taints=taints)
    for pod, where in case.running:
        yield _manifest(pod, "theirs" * bool(case.limits), {}, nodeName=where.name)
    ours, groups = "ours" * bool(case.limits), [task_group(role, size) for role, size in case.needs.items()]
    if "" in case.needs:
        yield pod_group("g", case.needs[""])
        yield from (_manifest(pod, ours, {POD_GROUP: "g"}, app="g") for pod in case.members)
    else:
        for pod in case.members:
            yield _manifest(pod, ours, {}, app="g", annotations=declaring(*groups, member_of=pod.role, style=""))


def _manifest(pod, in_queue, labels, **fields):
    written = queued(
        pod.name,
        in_queue,
        None,
        requests=pod.requests,
        labels={"app": pod.app, "index": pod.name, **labels},
        nodeSelector=pod.selector,
        tolerations=[{"key": "k", "operator": "Exists"}] * pod.tolerates,
        affinity=(together(term(*pod.near)) if pod.near else {}) | (apart(term(*pod.apart)) if pod.apart else {}),
        topologySpreadConstraints=[spread(*pod.spread)] if pod.spread else [],
        **fields,
    )
    written["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": pod.port}]
    return written
