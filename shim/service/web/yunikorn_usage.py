"""YuniKorn's usage records: what each user and group holds, queue by queue."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from shim.cache.application import App
from shim.model.grouping import grouped
from shim.service.web.yunikorn_records import Record, record, resources
from shim.views.summary import RUNNING, ClusterSummary

Kind = Literal["user", "group"]


def usage_records(cluster: ClusterSummary, kind: Kind, only: str | None = None) -> Iterator[Record]:
    """As in YuniKorn, an application counts for one group, and only where a limit names that group."""
    apps_of = defaultdict(list)
    for app in cluster.apps:
        name = app.origin.membership.user if kind == "user" else _group_of(app)
        if name and only in (None, name) and cluster.state_of(app) == RUNNING:
            apps_of[name].append(app)
    for name, apps in sorted(apps_of.items()):
        queues = _tree(cluster, f"{kind} {name}", apps, depth=1)
        if kind == "user":
            yield record(userName=name, groups={a.key: group for a in apps if (group := _group_of(a))}, queues=queues)
        else:
            yield record(groupName=name, applications=[app.id for app in apps], queues=queues)


def _group_of(app: App) -> str:
    return next((each.account.removeprefix("group ") for each in app.limits if each.account.startswith("group ")), "")


def _tree(cluster: ClusterSummary, account: str, apps: list[App], depth: int) -> Record:
    """The applications all lie in or below one queue, which is at that depth."""
    path = apps[0].lineage[-depth].path
    limit = next((each for each in apps[0].limits if (each.account, each.queue) == (account, path)), None)
    used: Counter[str] = Counter()
    for app in apps:
        used.update(cluster.allocated_to(app))
    below = grouped((app.lineage[-depth - 1].path, app) for app in apps if len(app.lineage) > depth)
    return record(
        queuePath=path,
        resourceUsage=resources(used),
        runningApplications=[app.id for app in apps],
        maxResources=limit and resources(limit.max),
        maxApplications=limit and (limit.max_applications or None),
        children=[_tree(cluster, account, below[child], depth + 1) for child in sorted(below)],
    )
