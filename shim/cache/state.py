"""All that the scheduler knows, as one copy-on-write value.

The Context publishes a State and never writes to it again: that is a snapshot. Whoever wants to change one, the Context
or the planner, forks it first. Pods change only through `put` and `drop`, which keep every total and index in step.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Self, TypeVar, cast

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.affinity_index import AffinityIndex
from shim.cache.copy_on_write import Forkable, Index, counted, indexed, new_generation, stored, unindexed
from shim.cache.extensions import Extensions, PluginState
from shim.cache.foreign_pending import ForeignPending
from shim.cache.listers import Listers
from shim.cache.nodes import Nodes
from shim.cache.pod_info import ASSUMED, BOUND, HELD, OVERDUE_SECONDS, PENDING, WAITING, ClaimCharge, GangKey, PodInfo
from shim.cache.quota_usage import QuotaUsage
from shim.cache.succeeded import Succeeded
from shim.cache.usage_history import UsageHistory
from shim.model.signature import PodSignature

S = TypeVar("S", bound=PluginState)


class Ownership(Struct, frozen=True):
    """Which pods are ours, and how they form applications."""

    scheduler_names: frozenset[str] = frozenset({"shim-scheduler"})
    unique_app_ids: bool = False
    gangs: bool = True
    """False leaves only those that kube-scheduler honours too."""
    app_per_owner: bool = False
    trusts_user_info: bool = True
    """Anybody can write `user.info`, so without a webhook that guards it a pod's user is its service account."""


class State(Forkable):
    def __init__(self, extensions: Extensions | None = None, ownership: Ownership | None = None) -> None:
        self.extensions, self.ownership = extensions or Extensions(), ownership or Ownership()
        self.generation = 0
        """Of the last change of any kind."""
        self.pods: Map[str, PodInfo] = Map()
        """By UID: our pods, and every pod that is on a node or nominated to one."""
        self.pending: Map[str, None] = Map()
        self.holds: Map[str, PodInfo] = Map()
        self.leaving: Map[str, PodInfo] = Map()
        self.priorities: Map[int, int] = Map()
        """How many bound pods have each priority."""
        self.signatures: Map[PodSignature, int] = Map()
        """How many pods, waiting or placed, have each signature."""
        self.gangs: Index[GangKey, str] = Map()
        self.children: Index[str, str] = Map()
        """By a pod's UID, the pods that it owns."""
        self.succeeded = Succeeded()
        self.vacancies: Index[Hashable, str] = Map()
        """By workload."""
        self.keeps_vacancies = False
        """Only a leader does, because nothing else tells the time."""
        self.foreign_pending = ForeignPending()
        self.nodes = Nodes()
        self.affinity = AffinityIndex()
        self.quotas = QuotaUsage()
        self.history = UsageHistory()
        self.plugin_states = {type(each): each for each in self.extensions.new_states()}
        self.listers = Listers()
        self.touched: dict[str, None] = {}
        """The UIDs whose entries have changed since the fork, in order."""

    def fork(self) -> Self:
        copy = super().fork()
        copy.nodes, copy.affinity, copy.quotas = self.nodes.fork(), self.affinity.fork(), self.quotas.fork()
        copy.plugin_states = {kind: each.fork() for kind, each in self.plugin_states.items()}
        copy.listers, copy.touched = self.listers.fork(), {}
        return copy

    def of(self, kind: type[S]) -> S:
        """A plugin's own state."""
        return cast(S, self.plugin_states[kind])

    def adopt(self, fork: Self) -> None:
        """Keep what was tried on a fork of this state. The fork must not be used again."""
        touched = self.touched
        touched.update(fork.touched)
        self.__dict__.update(fork.__dict__, touched=touched)

    @property
    def affinity_generation(self) -> Hashable:
        """Of all that affinity and spread read: the counts, the nodes' labels, and what selects pods."""
        counts = self.affinity
        in_use = counts.existing_terms or counts.tracked
        return (counts.generation, self.nodes.layout, self.listers.selection_generation) if in_use else None

    def departing_on(self, nodes: Iterable[str]) -> list[PodInfo]:
        infos = (self.nodes.by_name[node] for node in nodes) if self.leaving else ()
        return [entry for info in infos for entry in info.entries.values() if entry.departing]

    def deadlines(self) -> Iterator[tuple[float, PodInfo]]:
        """When each terminating pod becomes overdue."""
        due = (entry for entry in self.leaving.values() if entry.pod.deleting and not entry.overdue)
        return ((entry.pod.deletion_time + OVERDUE_SECONDS, entry) for entry in due)

    def members_of(self, gang: GangKey) -> Iterator[PodInfo]:
        return (self.pods[uid] for uid in self.gangs.get(gang, ()))

    def priced(self, entry: PodInfo) -> PodInfo:
        """With its `claims` as they now stand."""
        claims: tuple[ClaimCharge, ...] = ()
        for each in self.plugin_states.values() if entry.app else ():
            claims += each.charges(entry)
        return entry if claims == entry.claims else replace(entry, claims=claims)

    def put(self, entry: PodInfo) -> None:
        self._move(entry.pod.uid, self.priced(entry))

    def put_batch(self, entries: list[PodInfo]) -> None:
        """The same as a `put` of each, for waiting pods that differ only in name and in the node that they now get."""
        first = entries[0]
        self.affinity.add_batch(first, [self.nodes.move(None, entry)[1] for entry in entries])
        self.quotas.charge_batch(entries)
        with self.pods.mutate() as pods, self.pending.mutate() as pending:
            for entry in entries:
                uid = entry.pod.uid
                assert pods[uid].status is WAITING and entry.status is ASSUMED
                for each in self.plugin_states.values():
                    each.move(pods[uid], entry)
                pods[uid], self.touched[uid] = entry, None
                del pending[uid]
            self.pods, self.pending, self.generation = pods.finish(), pending.finish(), new_generation()

    def unassign(self, entries: Iterable[PodInfo]) -> None:
        """Make the pods wait again, which frees their room on nodes and in queues."""
        for entry in entries:
            self.put(entry.unassigned())

    def drop(self, uid: str) -> None:
        if uid in self.pods:
            self._move(uid, None)

    def _move(self, uid: str, new: PodInfo | None) -> None:
        old = self.pods.get(uid)
        left, joined = self.nodes.move(old, new) if (old and old.node) or (new and new.node) else (-1, -1)
        self.affinity.move(old, new, left, joined, self.nodes.size)
        if (old and old.app) or (new and new.app):
            self.quotas.move(old, new, self.listers)
        for each in self.plugin_states.values():
            each.move(old, new)
        self.pods, self.generation = stored(self.pods, uid, new), new_generation()
        self.touched[uid] = None
        self._index(uid, old, new)

    def _index(self, uid: str, old: PodInfo | None, new: PodInfo | None) -> None:
        if new and new.app and new.status in PENDING and not new.vacancy:
            self.pending = self.pending.set(uid, None)
        elif uid in self.pending:
            self.pending = self.pending.delete(uid)
        if (held := new and new.status in HELD) or uid in self.holds:
            self.holds = stored(self.holds, uid, new if held else None)
        if (leaving := new and new.node and new.leaving) or uid in self.leaving:
            self.leaving = stored(self.leaving, uid, new if leaving else None)
        if old and old.status is BOUND:
            self.priorities = counted(self.priorities, old.priority, -1)
        if new and new.status is BOUND:
            self.priorities = counted(self.priorities, new.priority, 1)
        if not (old and new and old.pod.signature is new.pod.signature):
            if old:
                self.signatures = counted(self.signatures, old.pod.signature, -1)
            if new:
                self.signatures = counted(self.signatures, new.pod.signature, 1)
        if old and old.vacancy:
            self.vacancies = unindexed(self.vacancies, old.vacancy.workload, uid)
        if new and new.vacancy:
            self.vacancies = indexed(self.vacancies, new.vacancy.workload, uid)
        if old and old.gang:
            self.gangs = unindexed(self.gangs, old.gang, uid)
        if new and new.gang:
            self.gangs = indexed(self.gangs, new.gang, uid)
        if old and old.pod.owner and old.pod.owner.kind == "Pod":
            self.children = unindexed(self.children, old.pod.owner.uid, uid)
        if new and new.pod.owner and new.pod.owner.kind == "Pod":
            self.children = indexed(self.children, new.pod.owner.uid, uid)
