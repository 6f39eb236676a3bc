"""`shim queues`: a record for each queue, and a line for each resource that matters to it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from shim.cache.fair_share import dominant_share
from shim.cache.pod_info import PLACED
from shim.cache.usage_history import WHOLE_QUEUE
from shim.model import resources
from shim.model.quantity import CPU, MEMORY, PODS, approximate
from shim.model.text import natural_path_key
from shim.offline.listing.listing import NOTHING, UNKNOWN, Column, Listing, Selection, at_least
from shim.offline.listing.unseen import CLAIM_KINDS, PLACEMENT_KINDS, QUEUE_KINDS, queue_of, sees
from shim.offline.question import Scope
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.plugins.gangs.volcano import VOLCANO_POD_GROUPS
from shim.queues.paths import ROOT, lineage_of
from shim.queues.tree import Queue
from shim.views.amounts import in_order, is_gpu, is_notable, worth_showing
from shim.views.states import queue_state
from shim.views.summary import ClusterSummary, QueueSummary

_CAPACITY_KINDS = "Node", resources.RESOURCE_SLICES.key
_TOTALS = "running", "waiting", "used", "pending"


@dataclass
class _Seen:
    """What the pods that could be read add up to."""

    allocated: Counter[str] = field(default_factory=Counter)
    pending: Counter[str] = field(default_factory=Counter)
    waiting: int = 0


def is_within(path: str, name: str) -> bool:
    """`name` is the path of the queue or of one above it, or the end of such a path."""
    return f".{name.lower()}." in f".{path}."


def records(scenario: Scenario, wanted: Selection) -> list[Json]:
    cluster = ClusterSummary(scenario.state)
    placement_known, queues_known = sees(scenario, *PLACEMENT_KINDS), sees(scenario, *QUEUE_KINDS)
    whole = sees(scenario, *_counted_kinds(scenario))
    defined = {
        path: each.queue
        for path, each in cluster.queues.items()
        if placement_known or (queues_known and each.queue.configured)
    }
    totals: Mapping[str, QueueSummary | _Seen] = cluster.queues if whole else _seen(scenario, placement_known)
    paths = _chosen(scenario, wanted, sorted({ROOT, *defined, *totals}, key=natural_path_key), placement_known)
    with_shares = whole and sees(scenario, "Node")

    def record(path: str) -> Json:
        total, queue = totals.get(path) or _Seen(), defined.get(path)
        counts = total.allocated[PODS], total.waiting, dict(+total.allocated), dict(+total.pending)
        figures = dict(zip(_TOTALS, counts, strict=True))
        lineage = tuple(defined[above] for above in queue.lineage) if queue else ()
        ceilings = cluster.ceilings_of(queue) if queue else {}
        past = scenario.state.history.average((path, WHOLE_QUEUE)) if queue and queue.halflife else None
        return {
            "name": path,
            "state": queue_state(lineage) if queue else None,
            **(figures if whole else dict.fromkeys(_TOTALS)),
            "seen": None if whole else figures,
            "guaranteed": dict(queue.guaranteed) if queue else None,
            "max": {key: each.size for key, each in ceilings.items()} if queue else None,
            "maxFrom": {key: each.queue for key, each in ceilings.items() if each.queue} if queue else None,
            "share": _share(cluster, total.allocated, lineage) if with_shares else None,
            "pastShare": _share(cluster, past, lineage) if with_shares and past is not None else None,
        }

    return list(map(record, paths))


def consequences(scenario: Scenario) -> dict[str, str]:
    found = dict.fromkeys(_counted_kinds(scenario), "a figure with + is only what could be counted")
    found["Pod"] = f"a figure with + counts only namespace {scenario.namespace}"
    found["Namespace"] = "a pod that waits counts only in root, and the limits of queues that rules make are not known"
    found |= dict.fromkeys(QUEUE_KINDS, "no guarantee or max is known, and only queues with running pods are shown")
    capacity_kinds = _CAPACITY_KINDS if sees(scenario, "Node") else ("Node",)
    return found | dict.fromkeys(capacity_kinds, "the cluster may have less than a max allows")


def lines(queue: Json, wide: bool) -> list[Json]:
    """GPUs, and whatever has a guarantee or a max. Without either, CPUs."""
    totals = queue["seen"] or queue
    asked = filter(is_notable if wide else is_gpu, [*totals["used"], *totals["pending"]])
    known = {*totals["used"], *(queue["max"] or ())}
    keys = {*(queue["guaranteed"] or ()), *(queue["maxFrom"] or ()), *worth_showing(asked, known)}
    if not any(map(is_gpu, keys)):
        keys.update(sorted(filter(is_gpu, queue["max"] or ()), reverse=True)[:1])
    keys |= {CPU, MEMORY} if wide else set()
    return [queue | {"resource": key} for key in sorted(in_order(keys or [CPU]), key=lambda key: not is_gpu(key))]


def columns(_wanted: Selection, _now: float) -> list[Column]:
    def total(title: str, name: str) -> Column:
        def size(line: Json) -> int:
            figure = (line["seen"] or line)[name]
            return int(figure.get(line["resource"], 0) if isinstance(figure, dict) else figure)

        def cell(line: Json) -> str:
            text = approximate(line["resource"], size(line)) if name in ("used", "pending") else str(size(line))
            return at_least(text) if line["seen"] else text

        return Column(title, size, cell)

    def bound(title: str, name: str) -> Column:
        def size(line: Json) -> int | None:
            return (line[name] or {}).get(line["resource"])

        def cell(line: Json) -> str:
            if line[name] is None:
                return UNKNOWN
            return NOTHING if (found := size(line)) is None else approximate(line["resource"], found)

        return Column(title, size, cell)

    def share(title: str, name: str) -> Column:
        def cell(line: Json) -> str:
            return UNKNOWN if line["share"] is None else NOTHING if line[name] is None else f"{line[name]:.0%}"

        return Column(title, itemgetter(name), cell)

    def max_from(line: Json) -> str | None:
        if line["max"] is None:
            return None
        return str(line["maxFrom"].get(line["resource"], "cluster" if line["resource"] in line["max"] else ""))

    return [
        Column("NAME", itemgetter("name")),
        Column("STATE", itemgetter("state")),
        total("RUNNING", "running"),
        total("WAITING", "waiting"),
        share("SHARE", "share"),
        share("PAST", "pastShare"),
        Column("RESOURCE", itemgetter("resource")),
        total("USED", "used"),
        bound("GUARANTEED", "guaranteed"),
        bound("MAX", "max"),
        total("PENDING", "pending"),
        Column("MAX-FROM", max_from, wide=True),
    ]


def _counted_kinds(scenario: Scenario) -> list[str]:
    """Those without which no total is whole."""
    state = scenario.state
    kinds = ["Pod", *PLACEMENT_KINDS]
    kinds += CLAIM_KINDS if any(entry.pod.claims for entry in state.pods.values()) else ()
    sources = (scenario.profile.gang_sources[name] for name in {key.source for key in state.gangs})
    return kinds + [VOLCANO_POD_GROUPS.key for source in sources if VOLCANO_POD_GROUPS in source.kinds]


def _seen(scenario: Scenario, placement_known: bool) -> dict[str, _Seen]:
    state, totals = scenario.state, defaultdict[str, _Seen](_Seen)
    for entry in state.pods.values():
        if entry.app and (path := queue_of(scenario, entry, placement_known)) != "":
            for total in map(totals.__getitem__, lineage_of(path or ROOT)):
                if entry.status in PLACED:
                    total.allocated.update(dict(state.quotas.cost(entry)))
                else:
                    total.waiting += 1
                    total.pending.update({} if entry.pod.gated else dict(entry.pod.signature.requests))
    return dict(totals)


def _chosen(scenario: Scenario, wanted: Selection, paths: list[str], placement_known: bool) -> list[str]:
    for name in wanted.names:
        if not any(is_within(path, name) for path in paths):
            known = [*paths, *(path.rpartition(".")[2] for path in paths)]
            wanted.refuse("queue", name, known, placement_known and sees(scenario, "Pod"))
    if wanted.names:
        paths = [path for path in paths if any(is_within(path, name) for name in wanted.names)]
    if not (wanted.namespace or wanted.labels.requirements):
        return paths
    entries = (e for e in scenario.state.pods.values() if e.app and wanted.namespace in ("", e.pod.namespace))
    leaves = {queue_of(scenario, e, placement_known) or ROOT for e in entries if wanted.labels.matches(e.pod.labels)}
    in_use = {above for leaf in leaves for above in lineage_of(leaf)}
    return [path for path in paths if path in in_use]


def _share(cluster: ClusterSummary, amounts: Mapping[str, float], lineage: tuple[Queue, ...]) -> float:
    return round(dominant_share(amounts, lineage, cluster.capacity), 4)


_KINDS = frozenset({"Pod", "Namespace", "ConfigMap", VOLCANO_POD_GROUPS.key, *_CAPACITY_KINDS, *CLAIM_KINDS})
QUEUES = Listing("queues", Scope(_KINDS, pods="ours"), records, columns, consequences, lines)
