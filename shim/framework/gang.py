"""A gang, whichever API declares it. It is read from the pods each time, so a restart finds it as it was."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from shim.cache.pod_info import PENDING, PLACED, REPLACED, GangKey, PodInfo
from shim.model.flavor_keys import flavor_of, on_flavor
from shim.model.quantity import PODS, amount
from shim.model.sizing import Amounts
from shim.model.task_groups import TaskGroup


class Gang(Struct, frozen=True):
    key: GangKey
    members: tuple[PodInfo, ...]
    """Real pods in their order, then placeholders."""
    minimum: Mapping[str, int] = {}
    """By task group; a gang without task groups has one, "". Empty where there is a `fault`."""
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
