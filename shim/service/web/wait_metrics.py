"""A gauge of the pods that wait, by their queue and by the reason that their status gives."""

from collections import Counter

from prometheus_client.core import GaugeMetricFamily

from shim.cache.state import State
from shim.planner import decisions
from shim.service.dispatch.failures import SCHEDULER_ERROR
from shim.views.states import NOT_TRIED, why

_REASONS = {
    *(decisions.UNSCHEDULABLE, decisions.QUOTA_EXCEEDED, decisions.WAITING_FOR_GANG, decisions.REJECTED),
    *(decisions.UNSUPPORTED, decisions.SUSPENDED, decisions.GATED, SCHEDULER_ERROR),
}
"""Whoever may write a pod's status could make up any number of others."""


def waiting_pods(state: State) -> GaugeMetricFamily:
    family = GaugeMetricFamily("shim_queue_waiting_pods", "Pods that wait in a leaf queue.", labels=["queue", "reason"])
    counts = Counter[tuple[str, str]]()
    for entry in map(state.pods.__getitem__, state.pending):
        app, reason = state.quotas.apps[entry.app], why(entry)[0]
        counts["" if app.rejection else app.queue.path, reason if reason in _REASONS else NOT_TRIED] += 1
    for labels, count in sorted(counts.items()):
        family.add_metric(labels, count)
    return family
