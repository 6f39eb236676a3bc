"""How long pods say that they run. Nothing here enforces it."""

import math

from shim.cache.pod_info import BOUND, PLACED, PodInfo
from shim.cache.quota_usage import QuotaUsage

_OVERRUN_STEP = 60.0


def run_time(quotas: QuotaUsage, entry: PodInfo) -> float:
    """Its own, or else its queue's default or maximum. 0 if it has none."""
    if entry.pod.run_time or not entry.app:
        return entry.pod.run_time
    queue = quotas.apps[entry.app].queue
    return min(filter(None, (queue.default_run_time, queue.longest_run_time)), default=0.0)


def started_at(entry: PodInfo, now: float) -> float:
    """As the kubelet counts a deadline. Until it has seen a pod, from the bind, or the pod's creation on its node."""
    pod = entry.pod
    return pod.started or pod.scheduled or (pod.created if pod.node else 0.0) or now


def overruns_at(quotas: QuotaUsage, entry: PodInfo, now: float) -> float:
    """Infinity for a pod that does not run, or has no run time."""
    seconds = run_time(quotas, entry) if entry.status is BOUND else 0.0
    return started_at(entry, now) + seconds if seconds else math.inf


def spared_until(quotas: QuotaUsage, entry: PodInfo) -> float:
    """The end of its queue's `preemption.minruntime`. 0 without one."""
    seconds = quotas.apps[entry.app].queue.min_run_time if entry.app and not entry.leaving else 0.0
    return seconds and started_at(entry, entry.pod.created) + seconds


def expected_end(quotas: QuotaUsage, entry: PodInfo, now: float) -> float:
    """When its room comes free; infinity if that is unknown. The longer a pod overruns, the longer it is given."""
    if entry.departing:
        end = entry.pod.deletion_time or now
    elif entry.status in PLACED and (seconds := run_time(quotas, entry)):
        end = started_at(entry, now) + seconds
    else:
        return math.inf
    return end if end > now else end + _OVERRUN_STEP * 2 ** int((now - end) / _OVERRUN_STEP).bit_length()
