"""The memo of endings, beside sorting them all afresh."""

import random

from shim.cache.run_times import expected_end
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.planner.start_time import Endings
from shim.sandbox.objects import node, pod


def test_endings_come_by_time_and_row_as_pods_come_go_and_overrun(start):
    rng, memo, running = random.Random(1), Endings(), []
    sim = start(*(node(f"n{number}", 64) for number in range(6)))
    for number in range(60):
        notes = {RUN_TIME_ANNOTATION: f"{rng.randint(1, 4)}m"} if rng.random() < 0.8 else {}
        sim.add(pod(f"p{number}", 1, nodeName=f"n{rng.randrange(6)}", annotations=notes))
        running.append(f"p{number}")
        if rng.random() < 0.4:
            sim.delete(running.pop(rng.randrange(len(running))))
        sim.now += rng.choice([0, 0, 20])
        state = sim.state
        cycle = sim.planner.evaluator.cycle(state)
        nodes = cycle.index.present & [rng.random() < 0.7 for _ in range(state.nodes.size)]
        rows = ((entry, state.nodes.by_name[entry.node].row) for entry in state.pods.values())
        ends = ((expected_end(state.quotas, entry, sim.now), row) for entry, row in rows if nodes[row])
        expected = sorted(each for each in ends if each[0] < float("inf"))
        assert [each[:2] for each in memo.in_order(cycle, nodes, sim.now)] == expected
    assert len(expected) > 5
