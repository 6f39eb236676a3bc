"""A gang, whichever API declares it. It is read from the pods each time, so a restart finds it as it was."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.pod_info import BOUND, PENDING, PLACED, REPLACED, GangKey, PodInfo
from shim.cache.state import State
from shim.model.flavor_keys import flavor_of, on_flavor
from shim.model.forerunners import Forerunner, forerunner
from shim.model.pod import Pod
from shim.model.quantity import PODS, amount
from shim.model.sizing import Amounts
from shim.model.task_groups import TaskGroup


class Disruption(Enum):
    """How a gang's members may be evicted."""

    ABOVE_MINIMUM = "above minimum"
    """Singly while the gang keeps its minimum, and otherwise all together."""
    SINGLE = "single"
    ALL = "all"


class TopologyRequest(Struct, frozen=True):
    """That all members lie in one domain of a level, as the gang's API states it. At most one field names the level."""

    required: bool
    field: str
    """Where it is written, for messages."""
    label: str = ""
    """A node label."""
    tier: int | None = None
    """The highest of Volcano's tiers that is allowed. A lower tier is closer."""
    tier_name: str = ""


class Gang(Struct, frozen=True):
    key: GangKey
    members: tuple[PodInfo, ...]
    """Real pods in their order, then placeholders."""
    succeeded: Mapping[str, int] = {}
    """How many members of its present run have succeeded, by `GangSource.role_of`. They count towards its minimum."""
    minimum: Mapping[str, int] = {}
    """By task group or role; a gang with neither has one, "". Empty where there is a `fault`, or no gang after all."""
    groups: tuple[TaskGroup, ...] = ()
    declarer: PodInfo | None = None
    timeout: float | None = None
    hard: bool = False
    gives_up: bool = False
    """Whether the timeout ends its wait. Otherwise the timeout only frees its placeholders."""
    min_resources: Amounts = ()
    fault: str = ""
    """Why its minimum is not known. Its pods wait until it is."""
    roles: Mapping[str, str] = {}
    """By UID, the members that count towards a role's minimum. All others count towards that of the unnamed role."""
    disruption: Disruption = Disruption.ABOVE_MINIMUM
    topology: TopologyRequest | None = None

    def with_roles(self, total: int, by_role: Mapping[str, int], role_of: Callable[[Pod], str]) -> "Gang":
        """It needs so many of each role, and any members for the rest of the total."""
        unfilled, roles = Counter(by_role) - Counter(self.succeeded), {}
        rest = total - sum(by_role.values())
        for entry in (*self.placed, *self.pending):
            # Where the roles make up the total, any member of a role can stand in for another.
            if unfilled[role := role_of(entry.pod)] > 0 or (not rest and by_role.get(role)):
                unfilled[role] -= 1
                roles[entry.pod.uid] = role
        return replace(self, minimum=dict(Counter(by_role) + Counter({"": rest})), roles=roles)

    def group_of(self, entry: PodInfo) -> str:
        return entry.pod.membership.task_group if self.groups else self.roles.get(entry.pod.uid, "")

    def shortfall(self, members: Iterable[PodInfo]) -> Counter[str]:
        counted = Counter(map(self.group_of, members))
        for role, pods in self.succeeded.items():
            in_role = pods if self.groups or not role else min(pods, self.minimum.get(role, 0))
            counted[role] += in_role
            counted[""] += pods - in_role
        return Counter(self.minimum) - counted

    def as_in(self, state: State) -> "Gang":
        """With its members as they now stand in a fork of the state that it was read from."""
        return replace(self, members=tuple(state.pods[each.pod.uid] for each in self.members))

    @property
    def forerunners(self) -> Forerunner | None:
        """What all its members are, if the rest of its minimum may come only after them."""
        staying = [entry for entry in self.members if not entry.leaving]
        kind = forerunner(staying[0].pod) if staying and not self.groups else None
        if kind is None or any(entry.pod.gated or forerunner(entry.pod) is not kind for entry in staying):
            return None
        absent = self.shortfall(staying).total()
        return kind if (absent == 1 if kind is Forerunner.MPI_WORKER else absent) else None

    @property
    def degraded(self) -> str:
        """In words, if it runs below its minimum. Task groups shrink by design, so there only while members wait."""
        placed = self.placed
        missing = self.shortfall(placed) if any(e.status is BOUND and not is_placeholder(e) for e in placed) else None
        if missing and self.groups:
            missing &= Counter(self.group_of(entry) for entry in self.pending if not is_placeholder(entry))
        if not missing or (self.forerunners and not self.pending):
            return ""
        return f"it runs without {missing.total()} of the {sum(self.minimum.values())} members that it needs"

    @property
    def placed(self) -> list[PodInfo]:
        return [entry for entry in self.members if entry.status in PLACED and not entry.leaving]

    @property
    def pending(self) -> list[PodInfo]:
        return [entry for entry in self.members if entry.status in PENDING and not (entry.pod.gated or entry.leaving)]

    @property
    def placeholders(self) -> list[PodInfo]:
        return [e for e in self.members if is_placeholder(e) and not e.leaving and e.status is not REPLACED]

    def declared(self, flavor_keys: tuple[str, ...]) -> Amounts:
        """What its task groups add up to, also under those of the keys that their node selectors name."""
        total = Counter[str]()
        for group in self.groups:
            sizes = {PODS: 1} | {name: amount(name, size) for name, size in group.min_resource.items()}
            cost = on_flavor(tuple(sizes.items()), flavor_of(flavor_keys, group.node_selector or {}))
            total.update({key: size * group.min_member for key, size in cost})
        return tuple(total.items())


def is_placeholder(entry: PodInfo) -> bool:
    return entry.pod.membership.placeholder
