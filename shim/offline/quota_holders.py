"""Whose pods use up the limit that a pod waits for."""

from typing import NamedTuple

from shim.cache.pod_info import HELD, PodInfo
from shim.cache.state import State
from shim.model.grouping import grouped
from shim.planner.quota import APPLICATIONS, Excess
from shim.views.job_names import APPLICATION, POD, Name, groups_of, owner_of


class Holder(NamedTuple):
    namespace: str
    job: str
    queue: str
    user: str
    pods: int
    waiting: int
    """Those of its pods that do not run yet, but have room kept for them."""
    amount: int


def quota_holders(state: State, excess: Excess) -> list[Holder]:
    """The largest first. Nobody is to blame where the request alone is over the limit."""
    if excess.wanted > excess.most:
        return []
    quotas, by_app = state.quotas, excess.resource == APPLICATIONS
    apps = {key: app for key, app in quotas.apps.items() if app.charged and excess.limit in app.limits}
    charged = (each for each in state.pods.values() if each.app in apps and each.node and not each.overdue)
    sizes = ((each, 1 if by_app else dict(quotas.cost(each)).get(excess.resource, 0)) for each in charged)
    jobs = grouped(
        ((each.app, Name(APPLICATION, apps[each.app].id.partition(" ")[0]) if by_app else _job(each)), (each, size))
        for each, size in sizes
        if size
    )
    holders = []
    for (key, job), pods in jobs.items():
        app, waiting = apps[key], sum(each.status in HELD for each, _ in pods)
        whose = app.origin.namespace, str(job), app.queue.path, app.origin.membership.user
        holders.append(Holder(*whose, len(pods), waiting, 1 if by_app else sum(size for _, size in pods)))
    return sorted(holders, key=lambda each: (-each.amount, each))


def _job(entry: PodInfo) -> Name:
    return owner_of(entry.pod) or next(iter(groups_of(entry.pod)), Name(POD, entry.pod.name))
