"""`preemption.minruntime`, and pods that overrun."""

import pytest

from shim.sandbox.objects import node
from tests.planner.builders import budget, cores, gang, members, nodes, queued
from tests.planner.test_backfill import busy, submit, timed
from tests.queues.files import file, queue

SPARED = {"preemption.minruntime": "10m"}


def owed_and_borrower():
    return file(queue("a", guaranteed=cores(4)), queue("b", properties=SPARED))


def test_a_pod_is_spared_for_its_minimum_run_time_and_no_longer(start):
    sim = start(node("n1", 1), queued("borrower", "b"), queues=owed_and_borrower())
    sim.run(1)
    sim.add(queued("owed", "a"))
    sim.run(590)
    assert "pod default/borrower is spared for its first 600 s by preemption.minruntime on root.b" in sim.why("owed")[1]
    sim.run(10)
    assert sim.placements().keys() == {"owed"}


def test_a_new_member_does_not_renew_a_gangs_minimum_run_time(start):
    sim = start(node("n1", 3), *gang("g", 2, "b"), queues=owed_and_borrower())
    sim.run(601)
    submit(sim, members("g", 3, "b")[2])
    sim.add(queued("owed", "a", 3))
    sim.run(31)
    assert sim.placements().keys() == {"owed"}


def test_a_pod_that_overruns_is_the_first_victim(start):
    sim = start(*nodes(2), queued("low"), timed("overruns", 1, "1m", priority=5))
    sim.run(61)
    assert submit(sim, queued("urgent", priority=9)) == {"low", "urgent"}


def first_ends(sim):
    sim.run(1700)
    assert sim.evicted == []
    sim.delete("first")
    sim.run(1)
    return sim.evicted


@pytest.mark.parametrize("team", ["", "a", "b"])
def test_a_false_run_time_does_not_stall_a_reservation(start, team):
    sim = busy(start, **({"queues": file(queue("a"), queue("b"))} if team else {}))
    assert "liar" in submit(sim, timed("liar", 1, "1s", team))
    assert (first_ends(sim), sim.placements().keys()) == (["liar"], {"large"})


def test_a_backfilled_pod_is_evicted_when_its_time_is_up(start):
    sim = busy(start)
    submit(sim, timed("liar", 1, "29m"))
    assert first_ends(sim) == []
    sim.run(40)
    assert sim.evicted == ["liar"]


@pytest.mark.parametrize(
    ("keys", "fields", "objects"),
    [
        ({"guaranteed": cores(1)}, {}, []),
        ({"properties": {"preemption.policy": "disabled"}}, {}, []),
        ({}, {"priority": 1}, []),
        ({}, {"labels": {"app": "liar"}}, [budget("liar", 0)]),
    ],
    ids=["guarantee", "policy", "priority", "budget"],
)
def test_the_other_laws_protect_a_pod_that_overruns(start, keys, fields, objects):
    sim = busy(start, *objects, queues=file(queue("a"), queue("b", **keys)))
    assert "liar" in submit(sim, timed("liar", 1, "1s", "b", **fields))
    assert first_ends(sim) == []


def test_a_pod_backfills_only_if_its_minimum_run_time_fits_too(start):
    sim = busy(start, ends_in="5m", queues=file(queue("a"), queue("b", properties=SPARED)))
    assert "liar" not in submit(sim, timed("liar", 1, "1s", "b"))
