"""Small random cases for the reference, and the same cases as manifests and a queue file."""

import random

from shim.kube.timestamps import rfc3339
from shim.model.membership import ALLOW_PREEMPTION
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import GPU, ZONE, manifest, node
from tests.cluster import EPOCH
from tests.evaluating import apart, term, together
from tests.planner.builders import pod_group, queued
from tests.planner.preemption_reference import ON, Budget, Case, Pod, Queue, total
from tests.queues.files import file, queue

_LEAF_PROPERTIES = [
    ("preemption.inside", "priority", 0.5),
    ("preemption.reclaim", "any", 0.3),
    ("preemption.budgets", "best-effort", 0.2),
    ("preemption.policy", "disabled", 0.05),
]
_PROPERTIES = [("preemption.policy", "fence", 0.05), ("priority.policy", "fence", 0.05), ("priority.offset", "1", 0.1)]
_ENDINGS = {"soon": (20, 30), "slowly": (3000, 3600), "overdue": (-1000, 30)}
"""The deletion time from now, and the grace period."""


def random_case(seed):
    rng = random.Random(seed)
    custom = rng.random() < 0.85
    queues = _queues(rng) if custom else [Queue("default", None)]
    leaves = [each for each in queues if not any(other.parent is each for other in queues)]
    running, nodes = _running(rng, leaves, custom), {}
    for name in sorted({pod.node for pod in running}):
        here = [pod for pod in running if pod.node == name]
        nodes[name] = {r: total(here, r) + rng.choice(spare) for r, spare in (("cpu", (0, 0, 1, 9)), (GPU, (0, 0, 1)))}
    size, leaf, priority = rng.choice((1, 1, 1, 2, 2, 3)), rng.choice(leaves[:2]), rng.choice((1, 2, 3, 3))
    gang, requests = "new" * (size > 1), _requests(rng)
    askers = [
        Pod(f"new-{number}", leaf, _requests(rng) if rng.random() < 0.3 else requests, "u", priority, "", gang, size)
        for number in range(size)
    ]
    return Case(queues, nodes, running, askers, custom)


def mixed_case(seed):
    """The same on nodes of two models and of none, with guarantees, limits and selectors by model."""
    case, rng = random_case(seed), random.Random(f"models {seed}")
    case.models = {name: model for name in case.nodes if (model := rng.choice(("x", "x", "y", "y", "")))}
    for pod in case.running:
        pod.model = case.models.get(pod.node, "")
    for pod in case.askers:
        pod.model = rng.choice(("", "", "", case.models.get(rng.choice(list(case.nodes)), "")))
    for each in case.queues if case.custom else ():
        each.barred = rng.choice("xy") * (rng.random() < 0.05)
        _bound_by_model(rng, each, [other for other in case.queues if other.parent is each])
    return case


def affinity_case(seed):
    """The same in two zones, with required affinity and anti-affinity on both sides."""
    case, rng = random_case(seed), random.Random(f"zones {seed}")
    case.zones = {name: rng.choice("112") for name in case.nodes}
    for pod in case.running + case.askers:
        pod.colour = rng.choice(("red", "blue", "green", "white"))
        pod.apart = rng.choice(("red", "blue")) * (rng.random() < (0.1 if pod.node else 0.4))
        pod.near = "green" * (not pod.node and rng.random() < 0.3)
        if pod.near and any(each.colour == pod.near for each in case.running):  # none evicts its peers to be the first
            pod.colour = "white"
        if pod.ending == "soon" and pod.colour == "green":  # whether that is still a peer is left open
            pod.colour = "white"
    return case


def timed_case(seed):
    """The same with pods that have overrun, and pods that have only just started, and at times a reservation."""
    case, rng = random_case(seed), random.Random(f"times {seed}")
    for each in case.queues if case.custom else ():
        each.properties["preemption.minruntime"] = "10m"
    for pod in case.running:
        pod.overran = rng.random() < 0.4
        pod.spared = case.custom and random.Random(f"{seed} {pod.gang or pod.name}").random() < 0.2
    if len(case.askers) == 1 and not case.askers[0].queue.has("preemption.inside", "priority"):
        case.reserved = rng.choice(list(case.nodes))
        jobs = {pod.gang or pod.name for pod in case.running if pod.node == case.reserved}
        younger = {job for job in sorted(jobs) if rng.random() < 0.8}
        for pod in case.running:
            pod.backfilled = (pod.gang or pod.name) in younger
            pod.overran &= not pod.ending
    return case


def _bound_by_model(rng, queue, children):
    """Within the plain amounts, so that the sums of the tree still hold."""
    for resource, chance in ((GPU, 0.6), ("cpu", 0.2)):
        left = queue.guaranteed.get(resource, 0 if queue.max or queue.parent else 4)
        for key in (resource + ON + model for model in "xy"):
            below = sum(each.guaranteed.get(key, 0) for each in children)
            if not children and rng.random() < chance and (any(queue.guaranteed.values()) or left):
                queue.guaranteed[key] = size = rng.randint(not queue.guaranteed, left)
                left -= size
            if (children or not queue.parent) and rng.random() < chance / 2:
                queue.max[key] = max(below + queue.guaranteed.get(key, 0), rng.randint(1, 4))
            elif queue.parent and rng.random() < chance / 4:
                queue.user_max[key] = rng.randint(1, 4)


def _queues(rng):
    """Leaves a and b in a team, and c and d beside it. The asker is in a or b."""
    team = Queue("team", None)
    queues = [Queue("a", team), Queue("b", team), Queue("c", None), Queue("d", None), team]
    for each in queues:
        sizes = (2, 4, 6, 9) if each.parent else (1, 2, 3, 5)
        each.guaranteed = {r: rng.choice(sizes) for r in ("cpu", GPU) if rng.random() < (0.75 if each.parent else 0.4)}
        chances = _PROPERTIES + (_LEAF_PROPERTIES if each is not team else [])
        each.properties = {name: value for name, value, chance in chances if rng.random() < chance}
    team.guaranteed = {r: sum(each.guaranteed.get(r, 0) for each in queues[:2]) + 1 for r in team.guaranteed}
    resource, limited = rng.choice(("cpu", GPU)), rng.choice((team, team, *queues[:2]))
    below = [each for each in queues if limited in each.lineage]
    if rng.random() < 0.4:
        floor = max(sum(each.guaranteed.get(resource, 0) for each in below if each is not team), 2)
        limited.max = {resource: max(floor, limited.guaranteed.get(resource, 0)) + rng.choice((0, 1))}
    if rng.random() < 0.25:
        limited.user_max = {resource: min(rng.randint(2, 6), limited.max.get(resource, 9))}
    for each in queues:  # a leaf inherits what its parent sets, except for fences and offsets
        if each.parent and team.has("preemption.policy", "fence"):
            each.properties.setdefault("preemption.policy", "default")
    return queues


def _requests(rng):
    return {"cpu": rng.choice((1, 1, 2, 3))} | ({GPU: rng.choice((1, 1, 2))} if rng.random() < 0.6 else {})


def _running(rng, leaves, custom):
    budgets = [Budget(name, rng.choice((0, 1, 1, 2)), rng.random() < 0.5) for name in ("x", "y")]
    pods, nodes, most = [], [f"n{number}" for number in range(rng.randint(1, 3))], rng.randint(3, 8)
    while len(pods) < most:
        name, size = f"p{len(pods)}", min(rng.choice((1, 1, 1, 1, 2, 3)), most - len(pods))
        leaf, user, minimum, priority = rng.choice(leaves), rng.choice("uuv"), rng.randint(1, size), rng.randint(0, 2)
        job = [
            Pod(
                f"{name}-{number}",
                leaf,
                _requests(rng),
                user,
                priority + (rng.random() < 0.1),
                rng.choice(nodes),
                name * (size > 1),
                minimum,
                budgets=tuple(each for each in budgets if rng.random() < 0.15),
                ready=rng.random() < 0.8,
                opted_out=rng.random() < 0.1,
                driver=rng.random() < 0.1,
                ending=rng.choice(list(_ENDINGS)) if number or size == 1 else "",
            )
            for number in range(size)
        ]
        for pod in job:
            pod.ending *= rng.random() < 0.1
        job[0].driver |= sum(pod.ending != "overdue" for pod in job) > 1  # as the first pod of its application
        pods += job
    return pods


def queue_file(case):
    def amounts(sizes):
        return {key.replace("cpu", "vcore"): size for key, size in sizes.items()}

    def written(each):
        limits = [{"users": ["*"], "maxresources": amounts(each.user_max)}] if each.user_max else []
        children = [written(child) for child in case.queues if child.parent is each]
        resources = {"guaranteed": amounts(each.guaranteed), "max": amounts(each.max)}
        properties = each.properties | ({"nodes.selector": f"model!={each.barred}"} if each.barred else {})
        return queue(each.name, *children, **resources, properties=properties, limits=limits)

    return file(*(written(each) for each in case.queues if not each.parent)) if case.custom else None


def manifests(case):
    pods = case.running + case.askers
    for name, sizes in case.nodes.items():
        labels = _model_label(case.models.get(name)) | ({ZONE: case.zones[name]} if case.zones else {})
        yield node(name, sizes["cpu"], resources={GPU: sizes[GPU]}, labels=labels)
    yield from (pod_group(gang, minimum) for gang, minimum in {pod.gang: pod.minimum for pod in pods}.items() if gang)
    yield from map(_budget, dict.fromkeys(each for pod in pods for each in pod.budgets))
    yield from (_pod(case, pod) for pod in pods)


def _model_label(model):
    return {"model": model} if model else {}


def _budget(budget):
    policy = "AlwaysAllow" if budget.evicts_unready else "IfHealthyBudget"
    spec = {"selector": {"matchLabels": {budget.name: "yes"}}, "unhealthyPodEvictionPolicy": policy}
    status = {"disruptionsAllowed": budget.allowed}
    return manifest("policy/v1", "PodDisruptionBudget", budget.name, namespace="default", spec=spec, status=status)


def _pod(case, pod):
    labels = {each.name: "yes" for each in pod.budgets} | ({POD_GROUP: pod.gang} if pod.gang else {})
    labels |= {"app": pod.colour} if pod.colour else {}
    rules = ((together, pod.near), (apart, pod.apart))
    written = queued(
        pod.name,
        ".".join(each.name for each in reversed(pod.queue.lineage)) if case.custom else "",
        None,
        requests=pod.requests,
        app=pod.gang or pod.name,
        user=pod.user,
        labels=labels | ({"spark-role": "driver"} if pod.driver else {}),
        annotations=({ALLOW_PREEMPTION: "false"} if pod.opted_out else {})
        | ({RUN_TIME_ANNOTATION: "1s"} if pod.overran else {}),
        priority=pod.priority,
        nodeName=pod.node,
        affinity={kind: terms for rule, app in rules if app for kind, terms in rule(term(app, ZONE)).items()},
        nodeSelector=_model_label(pod.model),
    )
    if pod.node:
        written["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(pod.ready)}]}
        written["status"]["startTime"] = rfc3339(EPOCH - (60 if pod.spared else 3600))
    if case.reserved:
        written["metadata"]["creationTimestamp"] = rfc3339(EPOCH - 4000 + pod.backfilled)
    if pod.ending:
        later, grace = _ENDINGS[pod.ending]
        written["metadata"] |= {"deletionTimestamp": rfc3339(EPOCH + later), "deletionGracePeriodSeconds": grace}
    return written
