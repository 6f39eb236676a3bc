"""Pods that an operator keeps from starting: by a hold on the pod, or by the state of a queue."""

from shim.cache.application import App
from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.state import State
from shim.model.membership import HOLD
from shim.planner.decisions import SUSPENDED, Wait


def suspension(state: State, entry: PodInfo) -> Wait | None:
    """Only a change to the pod or to the queues ends it, and both requeue the pod."""
    why = f"it is held by the annotation {HOLD}" if entry.pod.membership.held else _closed_queue(state, entry)
    return Wait(entry.unassigned(), SUSPENDED, why) if why else None


def _closed_queue(state: State, entry: PodInfo) -> str:
    app = state.quotas.apps[entry.app]
    for queue in app.lineage:
        # A removed queue keeps its limits, but not a state that nobody could lift any more.
        written = state.quotas.config.queues.get(queue.path) if queue.draining else queue
        if written is None or written.state == "open":
            continue
        if written.state == "paused":
            return f"queue {queue.path} is paused"
        if not _has_started(state, app, entry):
            return f"queue {queue.path} is draining, and starts no new application"
    return ""


def _has_started(state: State, app: App, entry: PodInfo) -> bool:
    if app.generated:  # unrelated pods share it, and would keep the queue from ever draining
        return entry.gang is not None and any(member.status in PLACED for member in state.members_of(entry.gang))
    return app.placed > 0
