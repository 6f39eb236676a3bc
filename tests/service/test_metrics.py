"""Waits and evictions by queue."""

from shim.planner.eviction_record import EvictionRecord, Party
from shim.queues.tree import DEFAULT_CONFIG
from shim.sandbox.objects import node
from shim.service.metrics import MADE_QUEUES, Metrics
from shim.service.web.wait_metrics import waiting_pods
from tests.planner.builders import queued
from tests.queues.files import config, file, queue
from tests.simulation import Simulation


def test_queues_that_tenants_make_get_a_limited_number_of_series():
    metrics, queues = Metrics("ours"), config(queue("a"), queue("users", parent=True))
    for path in (*(f"root.users.u{number}" for number in range(MADE_QUEUES + 5)), "root.a", "root.users.u0"):
        metrics.observe_wait(queues, path, 3)
    value = metrics.registry.get_sample_value
    counts = [value("shim_queue_wait_seconds_count", {"queue": f"root.{each}"}) for each in ("a", "users.u0", "users")]
    assert (counts, value("shim_pod_wait_seconds_count")) == ([1, 2, 5], MADE_QUEUES + 7)


def test_an_eviction_counts_for_both_queues():
    metrics, victim, preemptor = Metrics("ours"), Party("1", "n", "v", "other"), Party("2", "n", "p", "ours", "root.n")
    metrics.count_eviction(DEFAULT_CONFIG, EvictionRecord(0, victim, preemptor, "n1", "priority", ""))
    value = metrics.registry.get_sample_value
    assert value("shim_queue_evictions_total", {"queue": "", "law": "priority"}) == 1
    assert value("shim_queue_preemptions_total", {"queue": "root.n", "law": "priority"}) == 1


def test_waiting_pods_are_counted_by_queue_and_by_a_known_reason():
    pods = queued("big", "a", 2), queued("huge", "a", 9), queued("lost", "nowhere"), queued("forged", "a", 2)
    sim = Simulation(node("n1", 1), *pods, queues=file(queue("a", max={"vcore": 8})))
    sim.run()
    sim.patch("forged", status={"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Mine"}]})
    assert {tuple(each.labels.values()): each.value for each in waiting_pods(sim.state).samples} == {
        ("", "ApplicationRejected"): 1,
        ("root.a", "NotTriedYet"): 1,
        ("root.a", "QuotaExceeded"): 1,
        ("root.a", "Unschedulable"): 1,
    }
