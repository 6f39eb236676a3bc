"""Gauges that are read from a snapshot. YuniKorn's keep its names, so that its boards and alerts carry over."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from shim.cache.state import State
from shim.service.web.device_metrics import device_metrics
from shim.service.web.gpu_hours import queue_counters
from shim.service.web.wait_metrics import waiting_pods
from shim.service.web.yunikorn_records import resources
from shim.views.summary import ACCEPTED, RUNNING, ClusterSummary


class _Collector:
    def __init__(self, cluster: ClusterSummary) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[Metric]:
        yield self._resources()
        yield waiting_pods(self._cluster.state)
        yield queue_counters(self._cluster.state.history)
        apps = GaugeMetricFamily("yunikorn_queue_app", "Applications in a leaf queue.", labels=["queue", "state"])
        for path, summary in self._cluster.queues.items():
            for state in (ACCEPTED, RUNNING) if summary.queue.is_leaf else ():
                apps.add_metric([path, state.lower()], summary.apps[state])
        yield apps
        nodes = GaugeMetricFamily("yunikorn_scheduler_node", "Nodes; a draining one is cordoned.", labels=["state"])
        cordoned = Counter(node.cordoned for node, _ in self._cluster.state.nodes.existing())
        nodes.add_metric(["active"], cordoned[False])
        nodes.add_metric(["draining"], cordoned[True])
        yield nodes
        yield from device_metrics(self._cluster.state)

    def _resources(self) -> GaugeMetricFamily:
        meaning = "What a queue is promised, may use, uses and waits for. vcore is in thousandths, memory in bytes."
        family = GaugeMetricFamily("yunikorn_queue_resource", meaning, labels=["queue", "state", "resource"])
        for path, summary in self._cluster.queues.items():
            queue = summary.queue
            # A series that drops to 0 keeps a graph or a ratio alive, where one that vanishes would not.
            zeros = dict.fromkeys([*summary.allocated, *summary.pending, *queue.guaranteed, *queue.max], 0)
            states = {
                "guaranteed": queue.guaranteed,
                "max": self._cluster.max_of(queue),
                "allocated": zeros | summary.allocated,
                "pending": zeros | summary.pending,
                "preempting": zeros | summary.preempting,
                "maxRunningApps": {"apps": queue.max_applications} if queue.max_applications else {},
            }
            for state, amounts in states.items():
                for name, size in resources(amounts).items():
                    family.add_metric([path, state, name], size)
        return family


def queue_metrics(state: State) -> bytes:
    return generate_latest(_Collector(ClusterSummary(state)))
