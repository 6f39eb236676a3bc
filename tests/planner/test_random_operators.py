"""Random worlds in which an operator holds, releases, moves and promotes. Set SEEDS=0:500 for a longer search."""

import os

import pytest

from shim.model.membership import HOLD, PRIORITY, QUEUE
from shim.planner.decisions import Bind, Preempt
from tests.planner.invariants import overlooked
from tests.planner.world import LEAVES, World


class OperatedWorld(World):
    def step(self):
        decisions = super().step()
        started = [each.entry for each in decisions if isinstance(each, Bind)]
        started += [nominee for each in decisions if isinstance(each, Preempt) for nominee in each.nominees]
        assert not any(entry.pod.membership.held for entry in started)
        return decisions

    def annotate(self, names, key, value):
        for name in sorted(self.pods().keys() - self.placements().keys() & set(names)):
            self.patch(name, metadata={"annotations": {key: value}})

    def operate(self):
        rng = self.rng
        for job in rng.sample(self.jobs, min(len(self.jobs), 2)):
            edits = (
                (HOLD, "true"),
                (HOLD, None),
                (PRIORITY, str(rng.randint(-2, 2))),
                (QUEUE, f"root.{rng.choice(LEAVES)}"),
            )
            (key, value), names = rng.choice(edits), list(job.live.values())
            self.annotate(names[-1:] if key != QUEUE and rng.random() < 0.3 else names, key, value)


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:6").split(":"))))
def test_held_pods_keep_no_room_and_every_job_ends_after_release(seed):
    world = OperatedWorld(seed)
    for _ in range(16):
        world.submit()
        world.reconcile()
        world.operate()
        if world.rng.random() < 0.2:
            world.upset()
        world.run(world.rng.choice((0, 1, 5, 20)))
        assert overlooked(world) == []
        assert not any(hold.pod.membership.held for hold in world.state.holds.values())
        world.check()
    world.annotate([name for name, pod in world.pods().items() if pod.membership.held], HOLD, None)
    for _ in range(200):
        world.reconcile()
        world.run(100)
        if not world.jobs:
            break
    assert [job.name for job in world.jobs] == []
