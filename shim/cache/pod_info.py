"""A pod with its status and the node that it is charged to. Everything else in the cache derives from these."""

from collections import Counter
from collections.abc import Hashable, Iterable
from enum import Enum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shim.model.pod import Pod
from shim.model.selectors import Selector
from shim.model.sizing import Amounts


class Status(Enum):
    WAITING = "waiting"
    RESERVED = "reserved"
    """Waiting, with room kept for it as that room comes free. The API server is not told."""
    NOMINATED = "nominated"
    """Waiting for its victims to leave the node in its `nominatedNodeName`."""
    ASSUMED = "assumed"
    """Placed; its binding is on the way."""
    BOUND = "bound"
    REPLACED = "replaced"
    """A placeholder whose charge has passed to a real pod. It is about to be deleted."""

    __hash__ = object.__hash__  # Enum's own runs Python code


WAITING, RESERVED, NOMINATED, ASSUMED, BOUND, REPLACED = Status
HELD = (RESERVED, NOMINATED)
PLACED = (ASSUMED, BOUND)
PENDING = (WAITING, RESERVED, NOMINATED)

LONG_GRACE = 600
OVERDUE_SECONDS = 30
"""After its deletion time. A kubelet takes a few seconds to report that a killed pod is gone."""

LIVE, TERMINATING, EXPECTED = 1, 2, 4
"""How a charged pod is present on its node. The rules differ in which of these they count."""


class Query(Struct, frozen=True, cache_hash=True, gc=False):
    """The pods that a rule counts."""

    namespaces: frozenset[str] | None
    """None is all of them."""
    selector: Selector
    presence: int


class GangKey(NamedTuple):
    source: str
    """The name of the plugin that reads the gang."""
    namespace: str
    """Always the pod's own, so that no pod can join another namespace's gang."""
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Vacancy(NamedTuple):
    """Marks an entry that is no pod, but room kept for one: see `vacancies.py`."""

    workload: Hashable
    seconds: float = 0.0
    until: float = 0.0
    """0 until the time is next told, because an event has none. It then lasts for `seconds`."""


class ClaimCharge(NamedTuple):
    """What a claim costs. Of the pods that share it, one pays."""

    key: str
    amounts: Amounts
    most: Amounts | None = None
    """Only while the cost depends on the node. The amounts are then the least."""

    @property
    def exact(self) -> bool:
        return self.most is None


class PodInfo(Struct, frozen=True, gc=False):
    pod: Pod
    status: Status = WAITING
    node: str = ""
    """Where it is charged, if anywhere."""
    priority: int = 0
    app: str = ""
    """The key of its application. Other schedulers' pods have none."""
    gang: GangKey | None = None
    queries: tuple[Query, ...] = ()
    """The selector counts that are kept up to date because its rules read them."""
    belongs_to_node: bool = False
    """It says so, and is believed: its namespace is trusted with that, or it is another scheduler's and no tenant's."""
    evicting: bool = False
    """Chosen as a victim."""
    overdue: bool = False
    """Still there well after its deletion time. It holds its node, but no quota, and nobody waits for it."""
    owed: bool = False
    """It holds its room within its queue's guarantee, and so comes before borrowers."""
    starts_at: float = 0.0
    """When its reserved room will be free, if the pods in the way have run times."""
    choices: tuple[Hashable, ...] = ()
    """What plugins chose for it on that node, such as volumes or CPUs, until it is bound."""
    vacancy: Vacancy | None = None
    claims: tuple[ClaimCharge, ...] = ()
    """What it may cost its queues beyond its requests. `State.priced` keeps it up to date."""

    @property
    def workload(self) -> Hashable:
        """Equal for a pod and its replacement: a gang, a Deployment or a StatefulSet's pod. None for any other pod."""
        pod = self.pod
        if self.gang or not pod.owner:
            return self.gang
        if pod.owner.kind == "ReplicaSet":
            return pod.namespace, pod.owner.name.removesuffix(f"-{pod.labels.get('pod-template-hash')}")
        return pod.key if pod.owner.kind == "StatefulSet" else None

    @property
    def leaving(self) -> bool:
        return self.evicting or self.pod.deleting

    @property
    def departing(self) -> bool:
        """Will its room be free soon? A tenant must not make others wait by giving itself a long grace period."""
        return not self.overdue and (self.evicting or (self.pod.deleting and self.pod.grace_seconds <= LONG_GRACE))

    @property
    def presence(self) -> int:
        if not self.node:
            return 0
        if self.status in HELD:
            return EXPECTED
        return TERMINATING if self.pod.deleting else LIVE

    @property
    def rank(self) -> tuple[int, float, str]:
        """Priority, then age; the smallest goes first."""
        return -self.priority, self.pod.created, self.pod.key

    @property
    def demand(self) -> Amounts:
        """Its requests and all of its claims."""
        requests = self.pod.signature.requests
        return summed((requests, *(each.amounts for each in self.claims))) if self.claims else requests

    @property
    def greatest_demand(self) -> Amounts:
        """The same, on the node where its claims would cost most."""
        requests = self.pod.signature.requests
        return summed((requests, *(each.most or each.amounts for each in self.claims))) if self.claims else requests

    def at(self, node: str, status: Status, choices: tuple[Hashable, ...] = ()) -> "PodInfo":
        return replace(self, node=node, status=status, choices=choices, owed=False, starts_at=0.0)

    def unassigned(self) -> "PodInfo":
        return self.at("", WAITING)


def requests_of(entries: Iterable[PodInfo]) -> Counter[str]:
    total: Counter[str] = Counter()
    for signature, count in Counter(entry.pod.signature for entry in entries).items():
        for resource, size in signature.requests:
            total[resource] += size * count
    return total


def total_requests(entries: Iterable[PodInfo]) -> Amounts:
    return tuple(requests_of(entries).items())


def total_demand(entries: list[PodInfo]) -> Amounts:
    if len(entries) == 1:
        return entries[0].demand
    return summed((total_requests(entries), *(claim.amounts for entry in entries for claim in entry.claims)))


def summed(costs: Iterable[Amounts]) -> Amounts:
    total: Counter[str] = Counter()
    for cost, count in Counter(costs).items():
        for key, size in cost:
            total[key] += size * count
    return tuple(total.items())
