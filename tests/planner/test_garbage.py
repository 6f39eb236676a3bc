"""A State that outlives its use keeps every pod that it knew."""

import gc

import pytest
from cachetools import Cache

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model import memos
from shim.sandbox.objects import node, pod
from tests.planner.fleet_world import FleetWorld
from tests.planner.machine_world import MachineWorld
from tests.planner.world import World


@pytest.fixture
def cyclic_garbage():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield lambda: (gc.collect(), gc.garbage)[1]
    gc.set_debug(0)
    gc.garbage.clear()


@pytest.mark.parametrize("kind", [World, MachineWorld, FleetWorld])
def test_planning_leaves_no_state_for_the_collector(kind, cyclic_garbage):
    world = kind(1)
    for _ in range(20):
        world.submit()
        world.reconcile()
        world.run(5)
    assert not [each for each in cyclic_garbage() if isinstance(each, State)]


def test_a_waiting_pod_is_kept_only_in_its_latest_version(start):
    sim = start(node("n1", 1), pod("p", 2))
    kept = [sim.planner.queue.unschedulable, sim.planner.statuses._told]
    assert all(kept)
    while kept:
        each = kept.pop()
        assert not isinstance(each, PodInfo)
        kept += each.values() if isinstance(each, dict) else each if isinstance(each, tuple | list) else ()
        kept += [getattr(each, name) for name in getattr(each, "__struct_fields__", ())]


def test_a_failed_search_for_victims_keeps_no_pod_that_has_gone(start):
    running = [pod(f"r{n}", "1m", nodeName="n1", priority=n % 2 * 9) for n in range(2 * memos.MANY_PODS)]
    sim = start(node("n1", 1), *running, pod("p", 1, priority=5))
    assert any(len(each) for each in sim.planner.evaluator._memos.values() if isinstance(each, Cache))
    sim.delete("p", *(each["metadata"]["name"] for each in running))
    sim.run()
    assert not any(len(each) for each in sim.planner.evaluator._memos.values() if isinstance(each, Cache))
