"""A gang API that is added in one file and one line of the registry gets all that the others have."""

import pytest

from shim.sandbox.objects import manifest, pod
from tests.planner.builders import gang, nodes, replicas
from tests.plugins.example_groups import GROUP_NAME, GROUPS

pytestmark = pytest.mark.usefixtures("registered")


def group(name, size):
    return manifest(GROUPS.api_version, GROUPS.kind, name, namespace="default", spec={"size": size})


def members(name, count, **fields):
    return replicas(f"{name}-member", count, annotations={GROUP_NAME: name}, **fields)


def test_it_waits_for_its_object_and_is_placed_whole(start):
    sim = start(*nodes(2), *members("g", 3))
    assert sim.why("g-member-0") == ("WaitingForGang", "it does not exist")
    sim.add(group("g", 3))
    sim.run()
    assert (sim.placements(), sim.reasons()) == ({}, {"Unschedulable": 3})
    sim.add(*nodes(3))
    sim.run()
    assert len(sim.placements()) == 3


def test_it_preempts_and_is_preempted_whole(start):
    sim = start(*nodes(2), *replicas("low", 2), group("g", 2))
    sim.add(*members("g", 2, priority=1))
    sim.run()
    assert sim.placements().keys() == {"g-member-0", "g-member-1"}
    sim.add(pod("urgent", 1, priority=2))
    sim.run()
    assert sim.placements().keys() == {"urgent"}


def test_a_kind_of_the_same_name_in_another_group_is_kept_apart(start):
    sim = start(*nodes(2), *gang("g", 2))
    sim.add(group("g", 3), *members("g", 2), *nodes(4))
    sim.run()
    assert sim.placements().keys() == {"g-0", "g-1"}
    assert sim.why("g-member-0")[1] == "only 2 of the 3 pods that the gang needs exist"
