"""The table of gangs, and a gang's page."""

import re
from collections.abc import Sequence

from shim.cache.pod_info import PLACED, REPLACED, PodInfo
from shim.framework.gang import Gang, is_placeholder
from shim.framework.profile import profile_of
from shim.model.cpulist import format_cpulist, mask_of
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.model.text import natural_key
from shim.plugins.domains.racks.annotations import JOB_INDEX, index_of, request_of
from shim.plugins.domains.racks.report import report
from shim.service.web.pages.fields import age_field
from shim.service.web.pages.pods import explanation, job_of, pod_state, pod_table
from shim.service.web.pages.summary import DashboardSummary, gang_id
from shim.service.web.pages.table import Among, Given, GoneError, Number, Table, Text
from shim.service.web.yunikorn_records import Record
from shim.views.states import DEGRADED, WAITING, absent_members, gang_state
from shim.views.summary import ClusterSummary

_IN_A_ROW, _ON_A_PAGE, _MOST_GROUPS = 8, 256, 16
"""How many of a group's members are drawn, and how many groups. The table on the gang's page has all members."""
_NUMBERED = re.compile(r"(.+-)([0-9]{1,6})")
_ROLE_LABELS = "training.kubeflow.org/replica-type", "training.kubeflow.org/job-role", "ray.io/group", JOB_INDEX

_Row = tuple[Gang, str]
"""With its state."""


def gangs(cluster: DashboardSummary, given: Given) -> Record:
    def first(gang: Gang) -> Sequence[PodInfo]:
        return gang.members[:1]

    fields: dict[str, Text[_Row] | Number[_Row] | Among[_Row]] = {
        "name": Text(lambda row: row[0].key.name, searched=False),
        "namespace": Text(lambda row: row[0].key.namespace, searched=False),
        "kind": Text(lambda row: row[0].key.source, searched=False),
        "state": Text(lambda row: row[1], searched=False),
        "queue": Text(lambda row: "".join(map(cluster.queue_of, first(row[0]))), below="."),
        "user": Text(lambda row: "".join(map(cluster.user_of, first(row[0])))),
        "node": Among(lambda name: lambda row: any(entry.node == name for entry in row[0].placed)),
        "minimum": Number(lambda row: sum(row[0].minimum.values())),
        "placed": Number(lambda row: sum(not is_placeholder(entry) for entry in row[0].placed)),
        "missing": Number(lambda row: absent_members(row[0]).total()),
        "age": age_field(cluster.now, lambda row: _created(row[0])),
    }
    table = Table[_Row](
        fields,
        name=lambda row: str(row[0].key),
        describe=lambda row: describe_gang(cluster, row[0]),
        order=lambda row: (row[1] != DEGRADED, row[1] != WAITING),
        facet="state",
        size=25,
    )
    read = profile_of(cluster.state).read_gang
    return table.view(((each := read(cluster.state, key), gang_state(each)) for key in cluster.gang_keys), given)


def gang(cluster: DashboardSummary, given: Given) -> Record:
    key = next((key for key in cluster.gang_keys if gang_id(key) == given.get("id")), None)
    if not key:
        raise GoneError("There is no such gang. A gang is forgotten with its last pod.")
    found = profile_of(cluster.state).read_gang(cluster.state, key)
    members = pod_table(cluster).by_name().view(found.members, given)
    return members | {"gang": describe_gang(cluster, found, whole=True)}


def describe_gang(cluster: ClusterSummary, gang: Gang, whole: bool = False) -> Record:
    """`whole` is for a page, and searches for better domains."""
    style, state = "Task groups" if gang.groups else gang.key.source, gang_state(gang)
    if gang.gives_up:
        style = f"{'Hard' if gang.hard else 'Soft'}, timeout {gang.timeout:g} s"
    staying = (entry for entry in gang.members if not entry.leaving and entry.status is not REPLACED)
    by_group, missing = grouped((gang.group_of(entry), entry) for entry in staying), absent_members(gang)
    names = list(dict.fromkeys([*gang.minimum, *by_group]))
    most = _ON_A_PAGE if whole else _IN_A_ROW
    domains = report(cluster.evaluator, cluster.state, gang) if whole and gang.members else []
    return {
        "id": gang_id(gang.key),
        "namespace": gang.key.namespace,
        "name": gang.key.name,
        "style": style,
        "state": state,
        "job": job_of(gang.members[0]) if gang.members else "",
        "queue": cluster.queue_of(gang.members[0]) if gang.members else "",
        "groups": [_group(gang, name, by_group.get(name, []), missing[name], most) for name in names[:_MOST_GROUPS]],
        "moreGroups": len(names[_MOST_GROUPS:]),
        "missing": missing.total(),
        "succeeded": sum(gang.succeeded.values()),
        "domains": [[each.level, each.summary] for each in domains],
        "why": explanation(gang.pending[0]) if gang.pending else None,
        "note": _note(gang, state),
        "created": _created(gang),
    }


def _note(gang: Gang, state: str) -> str:
    if state == DEGRADED:
        short, needed = gang.shortfall(gang.placed).total(), sum(gang.minimum.values())
        return f"It runs without {short} of the {needed} members that it needs."
    return "" if gang.members else gang.fault or "None of its pods exists, or names this scheduler."


def _created(gang: Gang) -> float | None:
    return min((entry.pod.created for entry in gang.members), default=None)


def _group(gang: Gang, name: str, entries: list[PodInfo], missing: int, most: int) -> Record:
    members = sorted((entry for entry in entries if not is_placeholder(entry)), key=lambda e: natural_key(e.pod.name))
    placed, minimum = sum(entry.status in PLACED for entry in members), gang.minimum.get(name, 0)
    drawn = members[:most]
    return {
        "name": name,
        "minimum": minimum,
        "placed": placed,
        "waiting": len(members) - placed,
        "placeholders": sum(entry.status in PLACED for entry in entries) - placed,
        "missing": missing,
        "missingNames": _absent(name, [e.pod for e in members], minimum) if missing and not gang.succeeded else "",
        "members": [[e.pod.name, pod_state(e), e.node if e.status in PLACED else ""] for e in drawn],
    }


def _absent(group: str, pods: list[Pod], minimum: int) -> str:
    """Which members do not exist, if those that do are numbered from 0: by an index label, or else by name."""
    indexes = [index_of(pod, request_of(pod)) for pod in pods]
    names = [_NUMBERED.fullmatch(pod.name) for pod in pods]
    if pods and all(index and not index[0] for index in indexes):
        stem, numbers = "", {index[1] for index in indexes if index}
    elif all(names) and len({name[1] for name in names if name}) == 1 and any(n and not int(n[2]) for n in names):
        stem, numbers = next(name[1] for name in names if name), {int(name[2]) for name in names if name}
    else:
        return ""
    if len(numbers) < len(pods) or not all(0 <= number < minimum for number in numbers):
        return ""
    if not group and minimum - 1 not in numbers and any(key in pods[0].labels for key in _ROLE_LABELS):
        return ""  # the rest of the minimum may be a master or a launcher
    ranges = format_cpulist((1 << minimum) - 1 & ~mask_of(numbers))
    return f"index {ranges}" if not stem else stem + (ranges if ranges.isdigit() else f"[{ranges}]")
