"""A small full cluster with a long backlog of pods and gangs, of which few are alike."""

import random
from itertools import count

from shim.model.membership import PRIORITY
from shim.planner.decisions import Bind, Preempt
from shim.sandbox.objects import node
from tests.planner.builders import gang, queued
from tests.planner.world import LEAVES, random_queues
from tests.simulation import Simulation


def play(seed, rounds=12):
    """Returns the binds and evictions, in order."""
    rng, numbers = random.Random(seed), count()
    machines = [node(f"n{i}", rng.choice((4, 8)), "8Gi", labels={"pool": "ab"[i % 2]}) for i in range(3)]
    sim = Simulation(*machines, queues=random_queues(rng) if seed % 4 else None)
    leaves, priorities = rng.sample(LEAVES, 2), rng.choice(((0,), (0, 0, 5)))

    def job():
        name, leaf, cpu = f"job{next(numbers):03}", rng.choice(leaves), f"{rng.randint(2, 12) * 250}m"
        fields = {"memory": f"{rng.randint(1, 16) * 256}Mi", "priority": rng.choice(priorities)}
        fields |= {"restartPolicy": "Never", "nodeSelector": rng.choice(({}, {}, {}, {"pool": "a"}))}
        if rng.random() < 0.15:
            return gang(name, 2, leaf, cpu, app=name, **fields)
        notes = {PRIORITY: "3"} if rng.random() < 0.05 else {}
        return [
            queued(
                name, leaf, cpu, app=rng.choice(("", name, f"{leaf}-{rng.randint(1, 4)}")), annotations=notes, **fields
            )
        ]

    for number in range(rounds):
        sim.add(*(each for _ in range(4 if number else 30) for each in job()))
        sim.run(rng.randint(1, 6))
        running, waiting = sorted(sim.placements()), sorted(sim.pods().keys() - sim.placements().keys())
        sim.delete(*rng.sample(running, min(2, len(running))), *rng.sample(waiting, min(1, len(waiting))))
        sim.run(1)
    return [
        (each.entry.pod.name, each.entry.node) if isinstance(each, Bind) else [it.pod.name for it in each.victims]
        for each in sim.decisions
        if isinstance(each, Bind | Preempt)
    ]
