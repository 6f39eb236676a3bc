"""A gang as the ledger shows it. Nothing else is stored about one, so a restart finds it as it was."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from shim.cache.event_handlers import POD_GROUP_GANG
from shim.cache.pod_info import PENDING, PLACED, REPLACED, PodInfo
from shim.cache.state import State
from shim.model.membership import GANG_PARAMETERS, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.quantity import PODS, amount
from shim.model.sizing import Amounts
from shim.model.task_groups import TaskGroup, parse_gang_parameters, parse_task_groups


class Gang(Struct, frozen=True):
    name: str
    members: tuple[PodInfo, ...]
    """Real pods in their order, then placeholders."""
    minimum: Mapping[str, int] = {}
    """By task group; a PodGroup has one, "". Empty where there is a `fault`."""
    groups: tuple[TaskGroup, ...] = ()
    declarer: PodInfo | None = None
    timeout: float | None = None
    hard: bool = False
    gives_up: bool = False
    """Whether the timeout ends its wait. Otherwise the timeout only frees its placeholders."""
    min_resources: Amounts = ()
    fault: str = ""
    """Why its minimum is not known. Its pods wait until it is."""

    def group_of(self, entry: PodInfo) -> str:
        return entry.pod.membership.task_group if self.groups else ""

    def shortfall(self, members: Iterable[PodInfo]) -> Counter[str]:
        return Counter(self.minimum) - Counter(map(self.group_of, members))

    @property
    def placed(self) -> list[PodInfo]:
        return [entry for entry in self.members if entry.status in PLACED and not entry.leaving]

    @property
    def pending(self) -> list[PodInfo]:
        return [entry for entry in self.members if entry.status in PENDING and not (entry.pod.gated or entry.leaving)]

    @property
    def placeholders(self) -> list[PodInfo]:
        return [e for e in self.members if is_placeholder(e) and not e.leaving and e.status is not REPLACED]

    @property
    def declared(self) -> Amounts:
        """What its task groups add up to."""
        total = Counter({PODS: sum(self.minimum.values())})
        for group in self.groups:
            total.update({name: amount(name, size) * group.min_member for name, size in group.min_resource.items()})
        return tuple(total.items())


def is_placeholder(entry: PodInfo) -> bool:
    return entry.pod.membership.placeholder


def read_gang(state: State, name: str) -> Gang:
    members = tuple(sorted(state.members_of(name), key=lambda entry: (is_placeholder(entry), entry.rank)))
    if name.startswith(POD_GROUP_GANG):
        key = name.removeprefix(POD_GROUP_GANG)
        if group := state.listers.pod_groups.get(key):
            return Gang(name, members, {"": group.min_member}, min_resources=group.min_resources)
        return Gang(name, members, fault=f"PodGroup {key} does not exist")
    declarers = [entry for entry in members if entry.pod.membership.task_groups]
    if not declarers:
        started = any(entry.status in PLACED for entry in members)  # its declarer has come and gone
        return Gang(
            name, members, fault="" if started else f"no pod of the application has the annotation {TASK_GROUPS}"
        )
    declarer = min(declarers, key=lambda entry: (is_placeholder(entry), entry.pod.created, entry.pod.key))
    groups = parse_task_groups(declarer.pod.membership.task_groups)
    parameters = parse_gang_parameters(declarer.pod.membership.gang_parameters)
    if isinstance(groups, str):
        return Gang(name, members, fault=f"{TASK_GROUPS} of pod {declarer.pod.name} cannot be read: {groups}")
    if isinstance(parameters, str):
        return Gang(name, members, fault=f"{GANG_PARAMETERS} of pod {declarer.pod.name} cannot be read: {parameters}")
    if fault := _misnamed_group(members, groups):
        return Gang(name, members, fault=fault)
    minimum = {group.name: group.min_member for group in groups if group.min_member}
    gives_up = parameters.given or not state.quotas.apps[declarer.app].queue.strict_gangs
    return Gang(name, members, minimum, groups, declarer, parameters.timeout, parameters.hard, gives_up)


def _misnamed_group(members: tuple[PodInfo, ...], groups: tuple[TaskGroup, ...]) -> str:
    """Pods that miss their task group would be taken for extra ones, and start one by one beside its placeholders."""
    if any(entry.status in PLACED for entry in members) or not groups:
        return ""
    declared = {group.name for group in groups}
    named = {entry.pod.membership.task_group: entry.pod.name for entry in members if not is_placeholder(entry)}
    for group in sorted(named.keys() - declared - {""}):
        return f"pod {named[group]} names the task group {group[:80]!r}, which {TASK_GROUPS} does not declare"
    nameless = named.keys() == {""} and sum(not is_placeholder(entry) for entry in members) > 1
    return f"none of its pods has the annotation {TASK_GROUP_NAME}" if nameless else ""
