"""The laws of docs/preemption.md, by trying every set of victims on every placement. It imports nothing from shim."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations, product

ON = "@model="
"""Between a resource and a model, in a key that counts only on the nodes of that model."""


@dataclass(eq=False)
class Queue:
    name: str
    parent: "Queue | None"
    guaranteed: dict = field(default_factory=dict)
    max: dict = field(default_factory=dict)
    user_max: dict = field(default_factory=dict)
    """For each user."""
    properties: dict = field(default_factory=dict)
    barred: str = ""
    """The model that its `nodes.selector` leaves out."""

    @property
    def lineage(self):
        return [self, *(self.parent.lineage if self.parent else ())]

    def has(self, name, value):
        return self.properties.get(name) == value


@dataclass(eq=False)
class Budget:
    name: str
    allowed: int
    evicts_unready: bool


@dataclass(eq=False)
class Pod:
    name: str
    queue: Queue
    requests: dict
    user: str
    priority: int
    node: str = ""
    gang: str = ""
    minimum: int = 0
    budgets: tuple = ()
    ready: bool = True
    opted_out: bool = False
    driver: bool = False
    ending: str = ""
    """`soon`, `slowly` with a long grace period, or `overdue`."""
    model: str = ""
    """Of its node. For an asker, the one that it insists on, if any."""
    overran: bool = False
    spared: bool = False
    """It, or its gang, is within its queue's `preemption.minruntime`."""
    backfilled: bool = False
    """It is younger than the askers, and it or its gang runs where they have a reservation with a start time."""
    colour: str = ""
    near: str = ""
    apart: str = ""
    """The colour of the pods that must, and that must not, be in its zone."""


@dataclass
class Case:
    queues: list
    nodes: dict
    running: list
    askers: list
    """One pod, or a gang that needs all its members."""
    custom: bool = True
    """Whether there is a queue file."""
    models: dict = field(default_factory=dict)
    """By node, for those that have the label."""
    zones: dict = field(default_factory=dict)
    """By node. Empty if no pod has affinity."""
    reserved: str = ""
    """The node on which the one asker has a reservation with a start time."""


def lawful_sets(case):
    """Every set of victims after which the askers fit somewhere, and that no law forbids there."""
    placements = [nodes for nodes in product(case.nodes, repeat=len(case.askers)) if may_run_on(case, nodes)]
    cases = [placed(case, nodes) for nodes in placements]
    candidates = [pod for pod in case.running if any(may_be_victim(each, pod) for each in cases)]
    sets = [frozenset(each) for size in range(len(candidates) + 1) for each in combinations(candidates, size)]
    sets = [victims for victims in sets if gangs_allow(case, victims) and budgets_allow(victims)]
    return [victims for victims in sets if any(_makes_room(each, victims) for each in cases)]


def makes_room(case, victims, nodes):
    return may_run_on(case, nodes) and _makes_room(placed(case, nodes), victims)


def _makes_room(case, victims):
    return (
        not lacking(case, victims)
        and affinity_allows(case, victims)
        and all(may_be_victim(case, pod) for pod in victims)
        and guarantees_allow(case, victims, lacking(case, ()) or everything_asked(case))
    )


def affinity_allows(case, victims):
    """In some order of the askers."""

    def allows(pod, others):
        zone = [each for each in others if case.zones[each.node] == case.zones[pod.node]]
        if any(pod.apart == each.colour or each.apart == pod.colour for each in zone):
            return False
        is_first = pod.near == pod.colour and all(each.colour != pod.near for each in others)
        return not pod.near or is_first or any(each.colour == pod.near for each in zone)

    staying = [pod for pod in case.running if pod not in victims and pod.ending != "soon"]
    return not case.zones or any(
        all(allows(pod, [*staying, *order[:number]]) for number, pod in enumerate(order))
        for order in permutations(case.askers)
    )


def everything_asked(case):
    """What counts as short if only a filter is in the way."""
    return {"pods", *(key for pod in case.askers for r in pod.requests for key in keys(r, case.models.values()))}


def may_run_on(case, nodes):
    models, barred = [case.models.get(node, "") for node in nodes], {q.barred for q in case.askers[0].queue.lineage}
    pairs = zip(case.askers, models, strict=True)
    return all(pod.model in ("", model) and not (model and model in barred) for pod, model in pairs)


def placed(case, nodes):
    pairs = zip(case.askers, nodes, strict=True)
    return replace(case, askers=[replace(pod, node=node, model=case.models.get(node, "")) for pod, node in pairs])


def cost(victims):
    in_time = [pod for pod in victims if not pod.overran]
    return (
        broken_budgets(victims),
        sum(pod.opted_out for pod in in_time),
        max((pod.priority for pod in in_time), default=-1_000_000),
        sum(pod.driver for pod in in_time),
        len(in_time),
        len(victims),
    )


def total(pods, key):
    resource, _, model = key.partition(ON)
    return sum(pod.requests.get(resource, 0) for pod in pods if model in ("", pod.model))


def keys(resource, models):
    return {resource, *(resource + ON + model for model in models if model)}


def judged_by(queue, pods):
    """For each pod and resource, the guarantee for its node's model, or without one the plain guarantee."""
    pairs = ((r, r + ON + pod.model) for pod in pods for r in pod.requests)
    return {by_model if by_model in queue.guaranteed else r for r, by_model in pairs} & queue.guaranteed.keys()


def used(case, queue, resource, gone=(), user=None):
    pods = (pod for pod in case.running if queue in pod.queue.lineage and pod.ending in ("", "slowly"))
    return total([pod for pod in pods if pod not in gone and user in (None, pod.user)], resource)


def asked(case):
    return {key: total(case.askers, key) for pod in case.askers for r in pod.requests for key in keys(r, [pod.model])}


def lacking(case, victims):
    """What is short on the askers' nodes or under their limits, once the victims have gone."""
    short, asker = set(), case.askers[0]
    for node in {pod.node for pod in case.askers}:
        new = [pod for pod in case.askers if pod.node == node]
        old = [pod for pod in case.running if pod.node == node and pod.ending != "soon" and pod not in victims]
        for r, size in case.nodes[node].items():
            short |= keys(r, [new[0].model]) if total(new, r) and total(new + old, r) > size else set()
    for queue in asker.queue.lineage:
        for most, user in ((queue.max, None), (queue.user_max, asker.user)):
            for key, size in asked(case).items():
                if key in most and used(case, queue, key, victims, user) + size > most[key]:
                    short |= keys(key.partition(ON)[0], case.models.values())
    return short


def apart(ours, theirs):
    """The queues above and including `ours` that are not above `theirs`."""
    return [queue for queue in ours.lineage if queue not in theirs.lineage]


def may_be_victim(case, pod):
    asker = case.askers[0]
    cut_short = pod.ending == "slowly" and case.custom and pod.queue is not asker.queue
    if (pod.ending and not cut_short) or pod.queue.has("preemption.policy", "disabled"):
        return False
    if pod.spared and not pod.ending:
        return False
    if pod.overran and pod.backfilled and pod.queue is asker.queue:
        return pod.priority <= asker.priority
    if not case.custom:
        return pod.priority < asker.priority
    if pod.queue is asker.queue:
        return asker.queue.has("preemption.inside", "priority") and pod.priority < asker.priority
    for queue in asker.queue.lineage:
        full = any(used(case, queue, r) + size > queue.max[r] for r, size in asked(case).items() if r in queue.max)
        if (full or queue.has("preemption.policy", "fence")) and queue not in pod.queue.lineage:
            return False
    return asker.queue.has("preemption.reclaim", "any") or priority_seen(pod, asker) <= priority_seen(asker, pod)


def priority_seen(pod, other):
    """At the queue that both are in."""
    priority = pod.priority
    for queue in apart(pod.queue, other.queue):
        priority = int(queue.properties.get("priority.offset", 0)) + priority * (
            not queue.has("priority.policy", "fence")
        )
    return priority


def members(case, gang):
    return {pod for pod in case.running if pod.gang == gang and not pod.ending}


def gangs_allow(case, victims):
    """A gang keeps its minimum, or goes whole."""
    left = ((members(case, pod.gang) - victims, pod.minimum) for pod in victims if pod.gang and not pod.ending)
    return all(not staying or len(staying) >= minimum for staying, minimum in left)


def broken_budgets(victims):
    """How many of these evictions the eviction API would refuse."""
    victims = [pod for pod in victims if not pod.ending]
    alone = [pod for pod in victims if len(pod.budgets) == 1]
    counted = Counter(pod.budgets[0] for pod in alone if pod.ready or not pod.budgets[0].evicts_unready)
    return sum(len(pod.budgets) > 1 for pod in victims) + sum(max(n - each.allowed, 0) for each, n in counted.items())


def budgets_allow(victims):
    return not broken_budgets([pod for pod in victims if not pod.queue.has("preemption.budgets", "best-effort")])


def guarantees_allow(case, victims, short):
    own, wanted = case.askers[0].queue, asked(case)
    reclaims_any = own.has("preemption.reclaim", "any")
    for pod in (each for each in victims if case.custom and each.queue is not own):
        named = [(queue, r) for queue in apart(own, pod.queue) for r in judged_by(queue, case.askers)]
        exceeded = {r for queue, r in named if used(case, queue, r) + wanted[r] > queue.guaranteed[r]}
        covered = {r for _, r in named} - exceeded
        if pod.overran and pod.backfilled:
            judged = [(queue, r) for queue in apart(pod.queue, own) for r in judged_by(queue, [pod]) & short]
            if priority_seen(pod, case.askers[0]) <= priority_seen(case.askers[0], pod) and all(
                used(case, queue, r, victims) >= queue.guaranteed[r] for queue, r in judged
            ):
                continue
        if not covered or exceeded & short:
            return False
        for queue in apart(pod.queue, own):
            for unit in (unit for unit in units(case, victims) if pod in unit):
                judged = {r for r in judged_by(queue, unit) if r in short or not covered & short}
                kept = {r for r in judged if used(case, queue, r, victims) >= queue.guaranteed[r]}
                kept |= {
                    r
                    for r in judged
                    if covered & short and only_the_last_crosses(case, queue, r, victims, reclaims_any)
                }
                if kept != judged and not (kept and reclaims_any and covered & short):
                    return False
    return True


def units(case, victims):
    """Whole gangs as sets, and the other victims as lists of one."""
    return [
        members(case, p.gang) if p.gang and not p.ending and members(case, p.gang) <= victims else [p] for p in victims
    ]


def only_the_last_crosses(case, queue, resource, victims, reclaims_any):
    """The last to go may be only partly borrowed, if it is a whole gang or the asker reclaims from anybody."""
    own = [unit for unit in units(case, victims) if all(queue in pod.queue.lineage for pod in unit)]
    left, guarantee = used(case, queue, resource, victims), queue.guaranteed[resource]
    last = (unit for unit in own if isinstance(unit, set) or reclaims_any)
    return any(left + total(unit, resource) > guarantee for unit in last)
