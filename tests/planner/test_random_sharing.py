"""Teams whose jobs never end and whose victims come back, while their queues are edited. Set SEEDS=0:1000 for more."""

import os
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, count

import pytest

from shim.planner.decisions import Preempt
from shim.sandbox.objects import GPU, node
from tests.planner.builders import members, pod_group, replicas
from tests.queues.files import file, queue
from tests.simulation import Simulation

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:20").split(":")))
GPUS_A_NODE = 4


@dataclass(eq=False)
class Team:
    name: str
    guarantee: int
    cores: int
    """Guaranteed too, but never short."""
    split: bool = False
    removed: bool = False
    properties: dict = field(default_factory=dict)


@dataclass(eq=False)
class Job:
    team: Team
    size: int
    gpus: int
    priority: int
    pods: list = field(default_factory=list)


class Teams(Simulation):
    def __init__(self, seed, reclaim):
        self.rng = rng = random.Random(seed)
        self.nodes, self.reclaim = [f"n{number}" for number in range(rng.randint(2, 4))], reclaim
        self.capacity, self.jobs, self.numbers = GPUS_A_NODE * len(self.nodes), [], count()
        self.teams = [Team(name, rng.randint(0, self.capacity // 3), rng.choice((0, 1, 50))) for name in "abc"]
        machines = [node(name, 64, resources={GPU: GPUS_A_NODE}) for name in self.nodes]
        super().__init__(*machines, queues=self.queue_file(), slow_victims=True)

    def queue_file(self):
        queues = [
            queue(
                team.name,
                *[queue("main")] * team.split,
                guaranteed={name: size for name, size in ((GPU, team.guarantee), ("vcore", team.cores)) if size},
                properties=team.properties,
                adminacl=f" team-{number}",
            )
            for number, team in enumerate(self.teams)
            if not team.removed
        ]
        return file(
            *queues, queue("other"), root={"submitacl": "*", "properties": {"preemption.reclaim": self.reclaim}}
        )

    def edit(self):
        """Anything but lowering a guarantee, or promising more than there is."""
        rng, team = self.rng, self.rng.choice(self.teams)
        match rng.choice(("rename", "rename", "split", "remove", "raise", "priority")):
            case "rename":
                team.name = f"team{next(self.numbers)}"
            case "split":
                team.split = True
            case "remove":
                team.removed = True
            case "raise" if not team.removed:
                team.guarantee += rng.randint(0, self.capacity - sum(each.guarantee for each in self.teams))
            case "priority":
                team.properties = {"priority.offset": rng.choice(("-9", "9"))}
        self.configure(self.queue_file())

    def submit(self):
        size, gpus = self.rng.choice(((1, 1), (1, 1), (1, 2), (1, 4), (2, 1), (3, 1), (6, 1)))
        self.jobs.append(Job(self.rng.choice(self.teams), size, gpus, self.rng.choice((0, 0, 5))))

    def cancel(self):
        self.jobs.remove(job := self.rng.choice(self.jobs))
        self.delete(*(name for name in job.pods if name in self.pods()))

    def reconcile(self):
        """Victims leave. A job that has lost a pod, or whose queue has another name now, is submitted again."""
        self.delete(*(name for name, pod in self.pods().items() if pod.deleting))
        alive, running = self.pods(), self.running()
        for job in self.jobs:
            path = job.team.name + ".main" * job.team.split
            whole = job.pods and all(name in alive for name in job.pods)
            if whole and (job in running or alive[job.pods[0]].membership.queue == f"root.{path}"):
                continue
            self.delete(*(name for name in job.pods if name in alive))
            name, make = f"job{next(self.numbers)}", members if job.size > 1 else replicas
            pods = make(name, job.size, path, app=name, priority=job.priority, requests={GPU: job.gpus})
            job.pods = [each["metadata"]["name"] for each in pods]
            self.add(pod_group(name, job.size), *pods)

    def running(self):
        placed = self.placements()
        return [job for job in self.jobs if job.pods and all(name in placed for name in job.pods)]

    def usage(self, jobs):
        return sum((Counter({job.team: job.size * job.gpus}) for job in jobs), Counter())

    def apply(self, decision):
        if isinstance(decision, Preempt):
            staying = [job for job in self.running() if not self.pods()[job.pods[0]].deleting]
            names, used = {each.pod.name for each in decision.victims}, self.usage(staying)
            for job in (each for each in staying if each.pods[0] in names):
                assert used[job.team] > job.team.guarantee, f"{job} is evicted within its guarantee"
        super().apply(decision)

    def come_to_rest(self):
        calm = 0
        for _ in range(40):
            self.reconcile()
            evictions = len(self.evicted)
            self.run(35)
            if (calm := calm + 1 if len(self.evicted) == evictions else 0) == 2:
                return
        raise AssertionError("evictions go on although no job comes or goes")

    def could_collect(self, job):
        """Pods of one GPU always can, as the guarantees add up to no more than there is. A larger one needs a node."""
        running, placed = self.running(), self.placements()
        used = self.usage(running)
        if job.team.removed or used[job.team] + job.size * job.gpus > job.team.guarantee:
            return False
        for name in self.nodes:
            here = {each: sum(each.gpus for pod in each.pods if placed[pod] == name) for each in running}
            others = [each for each in running if here[each] and each.team is not job.team]
            # A renamed queue's old pods have the first claim on its guarantee.
            others = [
                each for each in others if self.entry(each.pods[0]).pod.membership.queue.split(".")[1] == each.team.name
            ]
            for victims in (chosen for size in range(len(others) + 1) for chosen in combinations(others, size)):
                left = used - self.usage(victims)
                borrowed = {
                    each.team for each in victims if left[each.team] + each.size * each.gpus > each.team.guarantee
                }
                free = GPUS_A_NODE - sum(here.values()) + sum(here[each] for each in victims)
                if borrowed == {each.team for each in victims} and free >= job.gpus:
                    return True
        return False


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("reclaim", ["surplus", "any"])
def test_evictions_end_guarantees_outlast_edits_and_reclaim_any_collects_them(reclaim, seed):
    world = Teams(seed, reclaim)
    for _ in range(14):
        for _ in range(world.rng.randint(0, 2)):
            world.submit()
        if world.rng.random() < 0.4:
            world.edit()
        if world.jobs and world.rng.random() < 0.2:
            world.cancel()
        world.come_to_rest()
        waiting = [job for job in world.jobs if job not in world.running()]
        assert reclaim != "any" or [job for job in waiting if world.could_collect(job)] == []
    world.check()
