"""A random cluster with a random queue tree, whose jobs come, run, get evicted, come back and finish."""

import random
from dataclasses import dataclass, field
from itertools import count

from shim.planner.decisions import Bind
from shim.sandbox.objects import node
from tests.planner import invariants
from tests.planner.builders import cores, driver, executors, members, pod_group, replicas, workers
from tests.queues.files import file, queue
from tests.simulation import Simulation

LEAVES = ("a.x", "a.y", "b.x", "b.y", "c")
_PROPERTIES = {
    "application.sort.policy": "fair",
    "application.sort.priority": "disabled",
    "priority.policy": "fence",
    "priority.offset": "5",
    "preemption.policy": "fence",
    "preemption.delay": "5s",
    "preemption.inside": "priority",
    "preemption.reclaim": "any",
}


def random_queues(rng):
    def branch(name, *children):
        guaranteed = sum(int(each.get("resources", {}).get("guaranteed", cores(0))["vcore"]) for each in children)
        guaranteed += rng.choice((0, 0, 2, 4))
        keys = {"properties": {key: value for key, value in _PROPERTIES.items() if rng.random() < 0.2}}
        if rng.random() < 0.4:
            keys["max"] = cores(rng.randint(8, 12) + 4 * bool(children) if children else rng.randint(4, 8))
        if not children and rng.random() < 0.25:
            keys["maxapplications"] = rng.randint(1, 2)
        if not children and rng.random() < 0.2:
            keys["limits"] = [{"users": ["*"], "maxresources": cores(4)}]
        return queue(name, *children, guaranteed=guaranteed and cores(guaranteed), **keys)

    return file(*(branch(name, branch("x"), branch("y")) for name in "ab"), branch("c"))


@dataclass
class Job:
    """Its controller makes each missing pod anew. It ends once all have run together for long enough."""

    name: str
    pods: list
    seconds: int
    later: list = field(default_factory=list)
    """Executors, which exist only while the first pod runs."""
    live: dict = field(default_factory=dict)
    """For each manifest's name, that of the pod last made from it."""
    since: float | None = None


class World(Simulation):
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        machines = [node(f"n{number}", rng.choice((4, 4, 6))) for number in range(rng.randint(2, 4))]
        super().__init__(*machines, queues=random_queues(rng) if rng.random() < 0.8 else None, slow_victims=True)
        self.jobs, self._numbers = [], count()
        self._slow_binds, self._in_flight = rng.random() < 0.3, []

    def queue_file(self):
        return random_queues(self.rng)

    def apply(self, decision):
        if self._slow_binds and isinstance(decision, Bind):
            self._in_flight.append(decision)
        else:
            super().apply(decision)

    def restart(self):
        self._land(self.rng.randint(0, len(self._in_flight)))
        self._in_flight.clear()
        super().restart()

    def step(self):
        base, decisions = self.state, super().step()
        invariants.check_plan(base, self.state, decisions)
        return decisions

    def submit(self):
        """Small enough for any queue and for the empty cluster, so that every job can end."""
        rng, name = self.rng, f"job{next(self._numbers)}"
        size, cpu = rng.choice(((1, 1), (1, 2), (1, 4), (2, 1), (2, 2), (3, 1), (4, 1)))
        fields = {"queue": rng.choice(LEAVES), "priority": rng.choice((0, 0, 0, 5, 10)), "user": rng.choice("uv")}
        fields["restartPolicy"] = rng.choice(("Never", "Always"))
        timing = {"style": rng.choice(("Soft", "Hard", None)), "timeout": rng.choice((60, 900))}
        job = Job(name, [], rng.randint(5, 90))
        match rng.choice(("plain", "plain", "group", "workers", "spark")):
            case "plain":
                job.pods = replicas(name, 1, cpu=cpu, app=rng.choice(("", name)), **fields)
            case "group":
                self.add(pod_group(name, rng.choice((size, max(size - 1, 1)))))
                job.pods = members(name, size, cpu=cpu, app=name, **fields)
            case "workers":
                job.pods = workers(name, size, cpu=cpu, **timing, **fields)
            case "spark":
                job.pods = [driver(name, min(size, 3), **timing, **fields)]
                job.later = executors(name, min(size, 3), **fields)
        self.jobs.append(job)

    def upset(self):
        """One of the things that go wrong."""
        rng, waiting = self.rng, sorted(self.state.pods[uid].pod.name for uid in self.state.pending)
        match rng.choice(("bind", "bind", "restart", "crash", "reload", "cancel")):
            case "bind" if waiting:
                self.failing_binds.add(rng.choice(waiting))
            case "restart":
                self.restart()
            case "crash":
                decisions = self.step()
                binds = [each for each in decisions if isinstance(each, Bind)]
                for decision in binds[: rng.randint(0, len(binds))]:
                    self.apply(decision)
                self.restart()
            case "reload" if self.state.quotas.config.custom:
                self.configure(self.queue_file())
            case "cancel" if self.jobs:
                self._end(rng.choice(self.jobs))

    def reconcile(self, finishing=True):
        """What kubelets and controllers do."""
        terminating = [name for name, pod in self.pods().items() if pod.deleting]
        self.delete(*(name for name in terminating if self.rng.random() < 0.6))
        alive, placed = self.pods().keys() - set(terminating), self.placements()
        for job in list(self.jobs):
            first = job.live.get(job.pods[0]["metadata"]["name"])
            driving = first in alive and first in placed
            if job.later and first not in alive:
                self.delete(*(name for name in job.live.values() if name in alive))
            wanted = [*job.pods, *(job.later if driving else ())]
            for manifest in (each for each in wanted if job.live.get(each["metadata"]["name"]) not in alive):
                stem = manifest["metadata"]["name"]
                job.live[stem] = f"{stem}-{next(self._numbers)}"
                self.add(manifest | {"metadata": manifest["metadata"] | {"name": job.live[stem]}})
            running = driving and all(name in alive and name in placed for name in job.live.values())
            job.since = (job.since or self.now) if driving else None
            overdue = job.since and self.now >= job.since + job.seconds * (1 if running else 20)
            if finishing and overdue:
                self._end(job)

    def _settle(self):
        super()._settle()
        while self._in_flight:
            self._land(self.rng.randint(1, len(self._in_flight)))
            super()._settle()

    def _land(self, number):
        landing, self._in_flight = self._in_flight[:number], self._in_flight[number:]
        for bind in landing:
            if bind.entry.pod.uid in self.state.pods:
                super().apply(bind)

    def _end(self, job):
        self.jobs.remove(job)
        self.delete(*sorted(self.pods().keys() & job.live.values()))
