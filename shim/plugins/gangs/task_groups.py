"""YuniKorn's task groups, which a pod of the application declares in an annotation."""

from msgspec.structs import replace

from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.state import State
from shim.framework.gang import Gang, is_placeholder
from shim.framework.interface import GangSource
from shim.model.membership import GANG_PARAMETERS, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.pod import Pod
from shim.model.task_groups import TaskGroup, parse_gang_parameters, parse_task_groups


class TaskGroups(GangSource):
    name = "application"

    def gang_of(self, pod: Pod, app_id: str) -> str:
        membership = pod.membership
        if membership.placeholder and membership.placeholder_of:
            # Where users share an id, a restart may give their applications each other's keys.
            if membership.app_id and not membership.app_id.endswith("autogen"):
                return app_id
            return membership.placeholder_of.removeprefix("app:")  # as release 0.1.0 wrote it
        if membership.placeholder and not pod.node:
            # YuniKorn's own does not name the gang's user. Set apart, it is deleted, and ours takes its place.
            return f"{app_id} (left by YuniKorn)"
        if not (membership.task_groups or membership.task_group):
            return ""
        shares_app = not membership.app_id or membership.app_id.endswith("-autogen")
        return f"{app_id} {pod.owner.uid}" if shares_app and pod.owner else app_id

    def role_of(self, pod: Pod) -> str:
        return pod.membership.task_group

    def read(self, state: State, gang: Gang) -> Gang:
        started = any(entry.status in PLACED for entry in gang.members)
        declarers = [entry for entry in gang.members if entry.pod.membership.task_groups]
        if not declarers:  # where members run, the declaring pod has come and gone
            fault = f"no pod of the application has the annotation {TASK_GROUPS}"
            return gang if started else replace(gang, fault=fault)
        declarer = min(declarers, key=lambda entry: (is_placeholder(entry), entry.pod.created, entry.pod.key))
        groups = parse_task_groups(declarer.pod.membership.task_groups)
        parameters = parse_gang_parameters(declarer.pod.membership.gang_parameters)
        if isinstance(groups, str):
            return replace(gang, fault=f"{TASK_GROUPS} of pod {declarer.pod.name} cannot be read: {groups}")
        if isinstance(parameters, str):
            return replace(gang, fault=f"{GANG_PARAMETERS} of pod {declarer.pod.name} cannot be read: {parameters}")
        if not started and (fault := _misnamed_group(gang.members, groups) or _disagreement(declarers, groups)):
            return replace(gang, fault=fault)
        minimum = {group.name: group.min_member for group in groups if group.min_member}
        gives_up = parameters.given or not state.quotas.apps[declarer.app].queue.strict_gangs
        declared = replace(gang, minimum=minimum, groups=groups, declarer=declarer)
        return replace(declared, timeout=parameters.timeout, hard=parameters.hard, gives_up=gives_up)


def _misnamed_group(members: tuple[PodInfo, ...], groups: tuple[TaskGroup, ...]) -> str:
    """Pods that miss their task group would be taken for extra ones, and start one by one beside its placeholders."""
    pods = [entry.pod for entry in members if not is_placeholder(entry)]
    named = {pod.membership.task_group: pod.name for pod in pods}
    if unknown := min(named.keys() - {"", *(group.name for group in groups)}, default=""):
        return f"pod {named[unknown]} names the task group {unknown[:80]!r}, which {TASK_GROUPS} does not declare"
    unnamed = groups and named.keys() == {""} and pods[1:]
    return f"none of its pods has the annotation {TASK_GROUP_NAME}" if unnamed else ""


def _disagreement(declarers: list[PodInfo], groups: tuple[TaskGroup, ...]) -> str:
    """Another pod may leave a group out, but not give it more members than the declaration that counts."""
    minimum = {group.name: group.min_member for group in groups}
    for text, name in {entry.pod.membership.task_groups: entry.pod.name for entry in declarers}.items():
        others = parse_task_groups(text)
        if isinstance(others, str):
            return f"{TASK_GROUPS} of pod {name} cannot be read: {others}"
        if larger := [group.name for group in others if group.min_member > minimum.get(group.name, 0)]:
            return (
                f"pod {name} gives the task group {larger[0][:80]!r} more members than the application's first pod does"
            )
    return ""
