"""A gang's requests, worked out against the levels: each member's rank, and which members must share which domain."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache
from immutables import Map

from shim.cache.copy_on_write import new_generation, stored
from shim.cache.extensions import PluginState
from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.framework.cycle import CycleState
from shim.framework.gang import TopologyRequest
from shim.framework.profile import profile_of
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.plugins.domains.racks.annotations import (
    NO_REQUEST,
    REQUIRED,
    PodSetRequest,
    index_of,
    pod_set_of,
    request_of,
)
from shim.plugins.domains.racks.tree import HOSTNAME, Tree, levels_in_use

_MOST_OTHER_LABELS = 4
_LATEST = 16


@dataclass(frozen=True)
class Anchored:
    """A gang's members that are on nodes."""

    count: int = 0
    latest: tuple[str, ...] = field(default=(), compare=False)
    """Some UIDs. A recount cannot know which."""


class Rosters(PluginState):
    """Each gang's members, with what the rules read of them. A gang's entry is the same object until that changes."""

    def __init__(self) -> None:
        self.by_gang: Map[GangKey, Map[str, Hashable]] = Map()
        self.anchored: Map[GangKey | None, Anchored] = Map()

    def move(self, old: PodInfo | None, new: PodInfo | None) -> None:
        left, joined = gang_of(old), gang_of(new)
        if not (left or joined):
            return
        if old and is_anchor(old) and not (new and is_anchor(new) and (new.gang, new.node) == (old.gang, old.node)):
            self.generation = new_generation()
        before, after = (gang if entry and is_anchor(entry) else None for gang, entry in ((left, old), (joined, new)))
        if old and before and before != after:
            had = self.anchored[before]
            rest = Anchored(had.count - 1, tuple(uid for uid in had.latest if uid != old.pod.uid))
            self.anchored = stored(self.anchored, before, rest if rest.count else None)
        if new and after and before != after:
            had = self.anchored.get(after, Anchored())
            self.anchored = self.anchored.set(after, Anchored(had.count + 1, (new.pod.uid, *had.latest)[:_LATEST]))
        if old and new and left == joined and (old.pod is new.pod or _read(old.pod) == _read(new.pod)):
            return
        if old and left:
            self.by_gang = stored(self.by_gang, left, self.by_gang[left].delete(old.pod.uid) or None)
        if new and joined:
            roster = self.by_gang.get(joined, Map())
            self.by_gang = self.by_gang.set(joined, roster.set(new.pod.uid, _read(new.pod)))


def gang_of(entry: PodInfo | None) -> GangKey | None:
    """Room that is kept for a member is placed as that member would be."""
    if entry and entry.vacancy:
        return entry.vacancy.workload if isinstance(entry.vacancy.workload, GangKey) else None
    return entry.gang if entry else None


def _read(pod: Pod) -> Hashable:
    return pod.labels, pod.annotations, pod.membership.task_group, pod.membership.placeholder


def is_anchor(entry: PodInfo) -> bool:
    """Whether the others must keep to its domain."""
    return bool(entry.node) and not (entry.leaving or entry.vacancy)


def anchors(state: State, uids: Iterable[str], but: str = "") -> Iterator[tuple[PodInfo, int]]:
    """Each with its node's row."""
    for uid in uids:
        if uid != but and is_anchor(entry := state.pods[uid]) and (info := state.nodes.by_name[entry.node]).node:
            yield entry, info.row


@dataclass(eq=False)
class Scope:
    """Members that must share one domain: a gang, a pod set or a slice."""

    level: int
    field: str
    uids: list[str]


@dataclass
class Member:
    pod_set: Hashable
    request: PodSetRequest
    rank: int | None = None
    scopes: list[Scope] = field(default_factory=list)
    """Its gang's and its pod set's."""
    slices: list[Scope] = field(default_factory=list)
    fault: str = ""


class SliceSize(NamedTuple):
    level: int
    size: int


class Rules:
    def __init__(self, cycle: CycleState, gang: GangKey, topology: TopologyRequest | None) -> None:
        entries = [cycle.state.pods[uid] for uid in cycle.state.of(Rosters).by_gang[gang]]
        self._known, pods = cycle.index.label_keys, [entry.pod for entry in entries]
        self._stand_ins = {each.pod.uid for each in entries if each.vacancy or each.pod.membership.placeholder}
        self._levels = levels_in_use(cycle.index, profile_of(cycle.state).settings.topology_levels)
        self.members = _members(pods)
        cycle.check_time()
        self.slice_sizes: dict[Hashable, list[SliceSize]] = {}
        """By pod set."""
        self.ranked: dict[tuple[Hashable, int], list[str]] = {}
        """By pod set and rank. A pod that is leaving shares its rank with its replacement."""
        requests = {member.request for member in self.members.values()}
        label = self._label_of(topology) if topology else ""
        self.tree = Tree.of(cycle.index, self._with_other_labels(label, requests))
        if topology and topology.required and (topology.label or topology.tier_name or topology.tier is not None):
            self._require(label, topology.field, list(self.members))
        pod_sets = grouped((self.members[pod.uid].pod_set, pod) for pod in pods)
        for pod_set, its in pod_sets.items():
            self._slice(pod_set, its, self._rank(pod_set, its))
            cycle.check_time()
        groups = grouped(
            ((each.request.required, each.request.group or each.pod_set), uid)
            for uid, each in self.members.items()
            if each.request.required
        )
        for (required, _), uids in groups.items():
            self._require(required, f"the annotation {REQUIRED}", uids)

    @classmethod
    def of(cls, cycle: CycleState, entry: PodInfo) -> "Rules":
        """Of the member's gang."""
        state, gang = cycle.state, gang_of(entry)
        assert gang is not None
        kept: LRUCache[GangKey, tuple[object, Hashable, Rules]] = cycle.memos.get("rules") or LRUCache(64)
        source, roster = profile_of(state).gang_sources[gang.source], state.of(Rosters).by_gang[gang]
        grounds = cycle.index.layout, source.declaration(state.listers, gang)
        if (found := kept.get(gang)) is None or found[0] is not roster or found[1] != grounds:
            topology = profile_of(state).read_gang(state, gang).topology
            found, cycle.memos["rules"] = (roster, grounds, cls(cycle, gang, topology)), kept
            kept[gang] = found
        return found[2]

    def _label_of(self, topology: TopologyRequest) -> str:
        """Volcano's tier 1 is the narrowest level. A tier's name is a label, or what follows a level's slash."""
        if topology.tier is not None:
            return self._levels[-min(max(topology.tier, 1), len(self._levels))] if self._levels else ""
        named = (level for level in self._levels if level.rpartition("/")[2] == topology.tier_name)
        return topology.label or next(named, topology.tier_name)

    def _with_other_labels(self, label: str, requests: set[PodSetRequest]) -> tuple[str, ...]:
        """A label that is no level goes on top, where each of its values is one domain. Hosts go at the bottom."""
        asked = {label, *(each.required or each.preferred for each in requests)} & self._known.keys()
        others = sorted(asked - {*self._levels, HOSTNAME}, key=lambda each: (each != label, each))[:_MOST_OTHER_LABELS]
        by_host = HOSTNAME in asked or any(part.topology == HOSTNAME for each in requests for part in each.slices)
        return *others, *self._levels, *[HOSTNAME] * (by_host and HOSTNAME not in self._levels)

    def _require(self, label: str, where: str, uids: list[str]) -> None:
        if label in self._known and label in self.tree.levels:
            scope = Scope(self.tree.levels.index(label), where, uids)
            for uid in uids:
                self.members[uid].scopes.append(scope)
        elif not label:
            self._refuse(uids, f"{where} names a tier, but the nodes have no levels: see --topology-levels")
        else:
            lacking = "is not in --topology-levels" if label in self._known else "no node has"
            self._refuse(uids, f"{where} names the label {label[:320]!r}, which {lacking}")

    def _rank(self, pod_set: Hashable, pods: list[Pod]) -> int:
        """Returns the number of pods in each replica."""
        request = self.members[pods[0].uid].request
        real = (pod for pod in pods if pod.uid not in self._stand_ins)
        indexes = {pod.uid: found for pod in real if (found := index_of(pod, request))}
        width = max((index + 1 for _, index in indexes.values()), default=1)
        for uid, (replica, index) in indexes.items():
            rank = self.members[uid].rank = replica * width + index
            self.ranked.setdefault((pod_set, rank), []).append(uid)
        return max(width, 1)

    def _slice(self, pod_set: Hashable, pods: list[Pod], width: int) -> None:
        request, uids = self.members[pods[0].uid].request, [pod.uid for pod in pods]
        where, sizes = f"the annotation {request.slice_field}", list[SliceSize]()
        for part in request.slices:
            if part.topology not in self.tree.levels:
                return self._refuse(uids, f"{where} names {part.topology!r}, which is not in --topology-levels")
            sizes.append(SliceSize(self.tree.levels.index(part.topology), part.size or width))
        if [each.level for each in sizes] != sorted({each.level for each in sizes}):
            return self._refuse(uids, f"{where} must name each level once, the widest first")
        self.slice_sizes[pod_set] = sizes
        ranks = {uid: rank for uid in uids if (rank := self.members[uid].rank) is not None}
        for level, size in sizes:
            for together in grouped((rank // size, uid) for uid, rank in ranks.items()).values():
                scope = Scope(level, where, together)
                for uid in together:
                    self.members[uid].slices.append(scope)
        unranked = (uid for uid in uids if sizes and uid not in ranks and uid not in self._stand_ins)
        return self._refuse(unranked, f"{where} needs the pod's rank, which none of its labels gives")

    def _refuse(self, uids: Iterable[str], fault: str) -> None:
        for member in map(self.members.__getitem__, uids):
            member.fault = member.fault or fault


def _members(pods: list[Pod]) -> dict[str, Member]:
    """A placeholder asks for what the members of its task group do, once one of them exists."""
    requests = {pod.uid: request_of(pod) for pod in pods}
    real = sorted((pod for pod in pods if not pod.membership.placeholder), key=lambda pod: pod.key)
    of_group = {pod.membership.task_group: requests[pod.uid] for pod in real if requests[pod.uid] != NO_REQUEST}
    members = {}
    for pod in pods:
        request = requests[pod.uid]
        if pod.membership.placeholder:
            request = of_group.get(pod.membership.task_group, request)
        members[pod.uid] = Member((pod_set_of(pod), request), request, fault=request.fault)
    return members
