"""Names the deadlock of drivers that fill a queue, and each wait for executors that it has no room for."""

from shim.cache.application import App
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.planner.quota import APPLICATIONS, Excess


def driver_deadlock(state: State, waiting: PodInfo, excess: Excess) -> str:
    """Words to add to the limit's own message, if nothing but drivers runs under it."""
    if excess.resource == APPLICATIONS or excess.wanted > excess.most or waiting.pod.node:
        return ""
    own = state.quotas.apps[waiting.app]
    if not _is_lone_driver(own):
        return ""
    drivers = 0
    for app in state.quotas.apps.values():
        if app.placed and excess.limit in app.limits:
            if not _is_lone_driver(app):
                return ""
            drivers += 1
    if drivers < 2:
        return ""
    return (
        f". This is a deadlock: only the drivers of {drivers} applications run there, and no executor has room."
        " Delete one of them; to prevent it, declare task groups or set the queue's maxapplications"
    )


def _is_lone_driver(app: App) -> bool:
    """Its first pod runs alone, and has created others or is known to."""
    is_driver = app.pods > 1 or app.origin.labels.get("spark-role") == "driver"
    replica = app.origin.owner is not None and app.origin.owner.kind in ("ReplicaSet", "StatefulSet", "Job")
    return app.placed == 1 and not app.generated and is_driver and not replica
