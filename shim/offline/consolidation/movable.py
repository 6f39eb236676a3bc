"""Which running pods may be moved: evicted, made anew by their controller, and placed elsewhere."""

from collections import Counter
from collections.abc import Iterable

from shim.cache.pod_info import BOUND, PodInfo
from shim.cache.run_times import spared_until
from shim.cache.state import State

_RECREATING = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")


def is_movable(state: State, entry: PodInfo, now: float) -> bool:
    """A member would take its gang down, and a claim's devices stay on their node."""
    pod, app = entry.pod, state.quotas.apps.get(entry.app)
    if not (app and entry.status is BOUND and pod.owner and pod.owner.kind in _RECREATING):
        return False
    if entry.leaving or entry.gang or pod.membership.placeholder or pod.claims or pod.signature.unsupported:
        return False
    protected = app.unconfirmed or app.queue.preemption_policy == "disabled" or not state.listers.allows_preemption(pod)
    return not protected and spared_until(state.quotas, entry) <= now and within_budgets(state, [entry])


def within_budgets(state: State, entries: Iterable[PodInfo]) -> bool:
    """All at once. The eviction API refuses a pod that has several budgets."""
    spent = Counter[str]()
    for budgets in filter(None, (state.listers.budgets_counting(entry.pod) for entry in entries)):
        spent[budgets[0].key] += 1
        if budgets[1:] or spent[budgets[0].key] > budgets[0].allowed:
            return False
    return True
