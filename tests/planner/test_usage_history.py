"""What is charged to the history, what is kept of it, and the order that follows."""

import json
import random

import pytest
from immutables import Map

from shim.cache import usage_record
from shim.cache.pod_info import RESERVED
from shim.cache.usage_history import Account, UsageHistory
from shim.sandbox.objects import GPU, node
from tests.planner.builders import queued, replicas
from tests.planner.test_backfill import submit, timed
from tests.queues.files import config_map, file, queue

QUEUES = file(queue("a"), queue("b"), root={"submitacl": "*", "properties": {"fairshare.halflife": "1h"}})


def spend(sim, seconds):
    sim.run(seconds)
    return sim.state.history


def test_the_average_halves_with_each_half_life_and_the_hours_stay(start):
    sim = start(node("n1", resources={GPU: 8}), queued("p", "a", user="ann", requests={GPU: 8}), queues=QUEUES)
    sim.run()
    spend(sim, 1000)
    assert spend(sim, 2600).average(("root.a", "ann"))[GPU] == pytest.approx(4)
    sim.delete("p")
    history = spend(sim, 7200)
    assert history.average(("root.a", ""))[GPU] == pytest.approx(1)
    owners = [("root", ""), ("root.a", ""), ("root.a", "ann")]
    assert history.hours() == [(*owner, GPU, pytest.approx(8)) for owner in owners]


def test_reserved_room_is_not_usage(start):
    sim = start(node("n1", 4), timed("first", 3, "2h", "a"), queues=QUEUES)
    sim.run()
    submit(sim, timed("large", 4, "1h", "b"))
    assert (spend(sim, 600).average(("root.b", "")), sim.entry("large").status) == ({}, RESERVED)


@pytest.mark.parametrize("team", ["a", "b"], ids=["users", "queues"])
def test_a_little_history_does_not_give_away_a_whole_burst(start, team):
    sim = start(node("n1", 8), queued("earlier", "a", user="ann"), queues=QUEUES)
    sim.run()
    spend(sim, 60)
    sim.delete("earlier")
    placed = submit(sim, *replicas("ann", 8, "a", user="ann"), *replicas("bob", 8, team, user="bob"))
    assert sum(name.startswith("ann") for name in placed) == 4


def test_an_older_backlog_of_small_pods_does_not_starve_a_lighter_queues_large_pod(start):
    sim = start(node("n1", 2), *replicas("small", 6, "a"), queues=QUEUES)
    sim.run()
    spend(sim, 600)
    submit(sim, queued("large", "b", 2))
    for _ in range(3):
        spend(sim, 15)
        sim.delete(min(sim.placements()))
        sim.run(1)
    assert sim.placements().keys() == {"large"}


def test_made_up_users_neither_overfill_the_config_map_nor_push_out_another_queues():
    rng = random.Random(0)
    accounts = {("root.a", rng.randbytes(500).hex()): Account(hours={GPU: 9.0}) for _ in range(1500)}
    others = {owner: Account(1.0, 2.0, {GPU: 0.5}, {GPU: 1.0}) for owner in (("root.b", ""), ("root.b", "bob"))}
    stored = config_map({}) | usage_record.encode(UsageHistory(Map(accounts | others)))
    assert len(json.dumps(stored)) < 2**20
    kept = usage_record.decode(stored).accounts
    assert {owner: kept[owner] for owner in others} == others
