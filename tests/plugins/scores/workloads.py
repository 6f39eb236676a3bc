"""Seeded clusters and pods for judging how well a strategy packs. The tests run them small, the benchmark large."""

import json
import random
from statistics import mean

from shim.framework.evaluator import NodeEvaluator
from shim.framework.interface import NodePlugin
from shim.framework.numa_columns import numa_columns
from shim.framework.profile import Profile
from shim.framework.resource_scores import least_allocated
from shim.framework.settings import Settings
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.selectors import EVERYTHING
from shim.plugins.registry import node_plugins, queue_sort
from shim.plugins.scores.packing.plugin import Packing
from shim.plugins.scores.spreading import Spreading
from shim.sandbox.objects import GPU, node, pod
from tests.cluster import Cluster
from tests.numa.machines import machine

MODEL = "gpu-model"


class MostAllocated(NodePlugin):
    """kube-scheduler's strategy of that name, as the yardstick."""

    def node_scores(self, cycle, signature, rows):
        return {"most allocated": 100 - least_allocated(cycle, signature, rows, {"cpu": 1, "memory": 1})}


SPREADING, PACKING, MOST_ALLOCATED = Spreading(), Packing(EVERYTHING), MostAllocated()


def evaluator_with(strategy):
    plugins = [strategy if isinstance(each, Spreading) else each for each in node_plugins(Settings())]
    return NodeEvaluator(Profile(Settings(), plugins, [], [], queue_sort))


class Run:
    """A cluster whose pods one strategy places."""

    def __init__(self, objects, strategy, clock=float):
        self.cluster = Cluster(*objects)
        self.evaluator = evaluator_with(strategy)
        self.planning_seconds = 0.0
        self._clock = clock

    def place(self, pods, one_by_one=False):
        """In the order given. Returns the entries of those that fit; the others go on waiting."""
        placed = []
        for batch in [[each] for each in pods] if one_by_one else [pods]:
            self.cluster.add(*batch)
            entries = [self.cluster.entry(each["metadata"]["name"]) for each in batch]
            base, started = self.cluster.state, self._clock()
            fork = base.fork()
            for entry in entries:
                if chosen := self.evaluator.select(fork, entry):
                    fork.put(chosen)
                    placed.append(chosen)
            self.planning_seconds += self._clock() - started
            assert self.cluster.context.assume(base, fork)
        return placed


def gpu_node(name, gpus, cpu=64, model="a", **fields):
    return node(name, cpu, f"{4 * cpu}Gi", resources={GPU: gpus}, labels={MODEL: model}, **fields)


def gpu_pod(name, cpu, memory, gpus, models=(), **spec):
    if models:
        terms = [{"matchExpressions": [{"key": MODEL, "operator": "In", "values": list(models)}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    return pod(name, cpu, memory, requests={GPU: gpus} if gpus else {}, **spec)


def numa_node(name, cores=16):
    report = json.dumps(machine(cores, cores))
    return node(name, 2 * cores, "256Gi", annotations={TOPOLOGY_ANNOTATION: report})


def gpu_mix(count, seed):
    """Nodes with six GPUs on average, and pods that ask for a twentieth more than there are."""
    chance = random.Random(seed)
    kinds = [(8, 96, "a"), (8, 64, "a"), (8, 96, "b"), (8, 128, "a"), (4, 32, "c"), (0, 64, "none")]
    nodes = [gpu_node(f"node-{i}", *kind) for i, kind in enumerate(chance.sample(kinds * (count // 6), count // 6 * 6))]
    pods, asked = [], 0
    while asked < 6.3 * count:
        pods.append(_mixed_pod(f"pod-{len(pods)}", chance))
        asked += int(pods[-1]["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0))
    return nodes, pods


def _mixed_pod(name, chance):
    gpus = chance.choices((0, 1, 2, 4, 8), (20, 55, 13, 8, 4))[0]
    cpu = gpus * chance.choice((2, 4, 8, 11)) or chance.choice((4, 8, 16, 32))
    models = chance.choices(((), ("b",), ("a", "b"), ("c",)), (70, 12, 10, 8 * (cpu <= 32 and gpus <= 4)))[0]
    return gpu_pod(name, cpu, f"{cpu * chance.choice((2, 3, 4))}Gi", gpus, models if gpus else ())


def numa_mix(count, seed):
    """Nodes with two NUMA nodes of 16 CPUs, and pinned pods for about 60% of them."""
    chance = random.Random(seed)
    sizes = chance.choices((1, 2, 4, 6, 10, 16), (20, 25, 20, 15, 12, 8), k=count * 19 // 5)
    pods = [pod(f"pod-{i}", size, "1Gi", guaranteed=True) for i, size in enumerate(sizes)]
    return [numa_node(f"node-{i}") for i in range(count)], pods


def whole_numa_nodes(run):
    return sum(side.untouched for sides in numa_columns(run.evaluator.cycle(run.cluster.state)).sides for side in sides)


def churn(strategy, count, arrivals, seed, gpus=False):
    """The mean number of nodes in use while random pods leave and others come, at about half load."""
    chance = random.Random(seed)
    nodes = gpu_mix(count, seed)[0] if gpus else [node(f"node-{i}", 32, "128Gi") for i in range(count)]
    run, living, in_use = Run(nodes, strategy), [], []
    for i in range(arrivals):
        cpu = chance.choice((1, 2, 4, 8, 12))
        plain = pod(f"pod-{i}", cpu, f"{cpu * chance.choice((1, 2, 4, 8))}Gi")
        living += run.place([_mixed_pod(f"pod-{i}", chance) if gpus else plain])
        if len(living) > count * (2 if gpus else 3):
            run.cluster.delete(living.pop(chance.randrange(len(living))).pod.name)
            in_use.append(len({entry.node for entry in living}))
    return mean(in_use)
