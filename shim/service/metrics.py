"""The scheduler's metrics, under kube-scheduler's names where they mean the same."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from shim.kube.informer import Informer
from shim.planner.eviction_record import EvictionRecord
from shim.queues.tree import QueueConfig

MADE_QUEUES = 200
"""So many queues that are not configured get series of their own. A tenant may be able to make any number."""


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**step for step in range(count)]


class Metrics:
    def __init__(self, profile: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, gauge = partial(Counter, registry=self.registry), partial(Gauge, registry=self.registry)
        histogram = partial(Histogram, registry=self.registry)

        attempts = counter("scheduler_schedule_attempts", "Pods tried, by result.", ["result", "profile"])
        self.scheduled = attempts.labels("scheduled", profile)
        self.unschedulable = attempts.labels("unschedulable", profile)
        self.failed = attempts.labels("error", profile)
        self.pending = gauge("scheduler_pending_pods", "Pods that wait, by state.", ["queue"])
        self.cache_size = gauge("scheduler_cache_size", "Objects in the cache.", ["type"])
        self.attempt_seconds = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "From a pod's placement to the reply to its binding.",
            ["result", "profile"],
            buckets=_doubling(0.001, 15),
        ).labels("scheduled", profile)
        self.preemptions = counter("scheduler_preemption_attempts", "Plans that evict pods.")
        self.victims = histogram("scheduler_preemption_victims", "Victims of a plan.", buckets=_doubling(1, 7))
        self.leader = gauge("leader_election_master_status", "1 while this process leads.", ["name"]).labels(profile)

        self._wait_seconds = histogram(
            "shim_pod_wait_seconds", "From a pod's creation to its binding.", buckets=_doubling(1, 15)
        )
        self._queue_wait_seconds = histogram(
            "shim_queue_wait_seconds",
            "From creation to binding, by leaf queue.",
            ["queue"],
            buckets=_doubling(1, 17)[::2],
        )
        self._evictions = counter("shim_queue_evictions", "Pods that a leaf queue lost, by law.", ["queue", "law"])
        self._preemptions = counter("shim_queue_preemptions", "Pods evicted for a leaf queue.", ["queue", "law"])
        self._made_queues: set[str] = set()
        self.slice_seconds = histogram(
            "shim_planning_slice_seconds", "One stretch of planning.", buckets=_doubling(0.0005, 15)
        )
        self.bind_limit = gauge("shim_bind_concurrency_limit", "Binds that may be in flight; 429 lowers it.")
        self.write_errors = counter("shim_api_write_errors", "Failed writes, by HTTP status or 'none'.", ["code"])
        self.failing_informers = gauge("shim_informers_failing", "Kinds of object that cannot be followed now.")
        self.unavailable_kinds = gauge(
            "shim_kind_unavailable", "1 while an optional kind is absent or forbidden.", ["kind", "reason"]
        )
        self.unreadable = gauge("shim_unreadable_objects", "Objects that cannot be decoded.", ["kind"])
        self.events_waiting = gauge("shim_events_waiting", "Events that have not been written yet.")
        self.events_dropped = counter("shim_events_dropped", "Events that were given up.")
        self.internal_errors = counter("shim_internal_errors", "Faults of the scheduler's own, which it survived.")
        self.config_valid = gauge("shim_queue_config_valid", "0 while the latest queues are refused or have a slip.")
        self.starved = gauge("shim_guarantee_starved", "1 while a pod waits within its queue's guarantee.", ["queue"])
        self.degraded = gauge("shim_gangs_degraded", "Gangs that run below their minimum.", ["queue"])
        self.kubelet_refusals = counter("shim_kubelet_refusals", "Our pods that a kubelet turned away.", ["reason"])
        self.topology_nodes = gauge("shim_topology_nodes", "Nodes with a topology report, by its state.", ["state"])

    def observe_wait(self, config: QueueConfig, queue: str, seconds: float) -> None:
        self._wait_seconds.observe(seconds)
        self._queue_wait_seconds.labels(self._label(config, queue)).observe(seconds)

    def count_eviction(self, config: QueueConfig, record: EvictionRecord) -> None:
        """Two counters, because a label for each side would make a series for each pair of queues."""
        self._evictions.labels(self._label(config, record.victim.queue), record.law).inc()
        self._preemptions.labels(self._label(config, record.preemptor.queue), record.law).inc()

    def _label(self, config: QueueConfig, queue: str) -> str:
        """Past the limit, a queue counts under the nearest configured one above it."""
        if not queue or queue in config.queues or queue in self._made_queues:
            return queue
        if len(self._made_queues) >= MADE_QUEUES:
            return config.nearest_configured(queue).path
        self._made_queues.add(queue)
        return queue

    def track(self, informer: Informer) -> None:
        kind = informer.resource.key
        self.unreadable.labels(kind).set_function(lambda: len(informer.unreadable))
        if informer.resource.optional:
            self.unavailable_kinds.labels(kind, "absent").set_function(lambda: informer.unavailable == "absent")
            self.unavailable_kinds.labels(kind, "forbidden").set_function(lambda: informer.unavailable == "forbidden")
