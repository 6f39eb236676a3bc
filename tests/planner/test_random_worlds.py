"""Set SEEDS=0:5000 for a longer search."""

import os
from itertools import product

import pytest

from shim.framework.profile import profile_of
from tests.planner.fleet_world import FleetWorld
from tests.planner.invariants import may_give_up, overlooked, remembered_pods
from tests.planner.machine_world import MachineWorld
from tests.planner.world import World

SEEDS = [*range(*map(int, os.environ.get("SEEDS", "0:20").split(":")))]
SEEDS += [seed for seed in (59, 174, 185, 246, 296, 308) if seed not in SEEDS]  # rare contests between holds
SEEDS += [seed for seed in (499, 503) if seed not in SEEDS]  # a restart after a Soft gang has given up


def _is_executor(entry):
    """These come only after their gang has started, when its placeholders may have timed out."""
    return entry.pod.membership.task_group == "executor" and not entry.pod.membership.placeholder


def live(world, seconds, finishing=True):
    world.reconcile(finishing)
    world.run(seconds)
    assert overlooked(world) == []
    if not world.state.leaving:  # until then, a preemptor's room and that of its victims are both charged
        for name in world.state.gangs:
            gang = profile_of(world.state).read_gang(world.state, name)
            missing = gang.shortfall(gang.placed).keys()
            initial = [each for each in gang.pending if gang.group_of(each) in missing and not _is_executor(each)]
            assert may_give_up(gang) or not (gang.placed and initial), f"{name} is left partly bound"


@pytest.mark.parametrize(("kind", "seed"), [*product((World, MachineWorld), SEEDS), *product([FleetWorld], SEEDS[::3])])
def test_limits_hold_evictions_stop_and_every_job_gets_its_turn(kind, seed):
    world = kind(seed)
    for _ in range(16):
        for _ in range(world.rng.choice((0, 1, 1, 2))):
            world.submit()
        if world.rng.random() < 0.3:
            world.reconcile()
            world.upset()
        live(world, world.rng.choice((0, 1, 5, 20)))
    world.check()

    calm = 0
    for _ in range(60):
        evictions = len(world.evicted)
        live(world, 35, finishing=False)
        calm = calm + 1 if len(world.evicted) == evictions else 0
        if calm == 3:
            break
    assert calm == 3, "evictions go on although no job comes or goes"

    for _ in range(200):
        live(world, 100)
        if not (world.jobs or world.state.leaving):
            break
    assert [job.name for job in world.jobs] == []
    assert world.pods() == {}
    assert remembered_pods(world.planner) - {each.uid for each in world.stored.values()} == set()
    world.check()
