"""`shim nodes`: a record for each node, with what the pods of every scheduler leave free."""

from operator import itemgetter

from immutables import Map

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, requests_of
from shim.framework.node_attributes import NodeIndex
from shim.model import resources
from shim.model.node import Node
from shim.model.quantity import CPU, MEMORY, PODS, approximate
from shim.model.selectors import Labels
from shim.model.text import natural_key
from shim.offline.listing.listing import NOTHING, UNKNOWN, Column, Listing, Selection, at_least
from shim.offline.listing.unseen import sees
from shim.offline.question import Scope
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.plugins.domains.racks.tree import levels_in_use
from shim.plugins.predicates.dra.report import with_devices
from shim.plugins.predicates.dra.state import Devices
from shim.views.amounts import gpus, is_gpu
from shim.views.states import closed_state, report_state

_CLAIMS, _SLICES = resources.RESOURCE_CLAIMS.key, resources.RESOURCE_SLICES.key
_CLASSES, _ZONES = resources.DEVICE_CLASSES.key, resources.NODE_RESOURCE_TOPOLOGIES.key
_NO_NODE = Node("", "", Labels(), Map())


def records(scenario: Scenario, wanted: Selection) -> list[Json]:
    """Whoever may not read the nodes gets those that their pods are on."""
    state, settings = scenario.state, scenario.profile.settings
    nodes_known, has_devices = sees(scenario, "Node"), bool(state.of(Devices).pools.size)
    whole = nodes_known and sees(scenario, "Pod") and (not has_devices or sees(scenario, _CLAIMS))
    if scenario.question.cluster_file and not scenario.pods:
        scenario.inventory.warn("the file holds no pods, so every node looks free")
    index = NodeIndex()
    index.follow(state.nodes)
    levels = levels_in_use(index, settings.topology_levels)

    def record(info: NodeInfo) -> Json:
        node, used = info.node or _NO_NODE, info.used
        if state.holds:
            used = requests_of(entry for entry in info.entries.values() if entry.status not in HELD)
        allocatable = dict(node.allocatable)
        if has_devices and info.node:
            used, allocatable = with_devices(state, [(node, info)], used, allocatable)
        used, allocatable = _nonzero(used), _nonzero(allocatable)
        free = {name: max(size - used.get(name, 0), 0) for name, size in allocatable.items()} if whole else None
        domains = {level: node.labels[level] for level in levels if level in node.labels}
        known = {
            "state": closed_state(node, settings.node_selector) or _fullness(info, free),
            "gpus": gpus(allocatable),
            "freeGpus": None if free is None else gpus(free),
            "allocatable": allocatable,
            "free": free,
            "report": report_state(info),
            "rack": "/".join(domains.values()),
            "domains": domains,
            "taints": [taint.text for taint in node.taints],
            "labels": dict(node.labels),
        }
        totals = {"used": used, "seen": None} if whole else {"used": None, "seen": {"used": used}}
        return {"name": info.name, **(known if info.node else dict.fromkeys(known)), **totals}

    infos = {
        name: info for name, info in state.nodes.by_name.items() if info.node or (info.entries and not nodes_known)
    }
    for name in wanted.names:
        if name not in infos:
            wanted.refuse("node", name, infos, nodes_known)
    chosen = (infos[name] for name in sorted(infos.keys() & (wanted.names or infos), key=natural_key))
    return [record(info) for info in chosen if not info.node or wanted.labels.matches(info.node.labels)]


def consequences(scenario: Scenario) -> dict[str, str]:
    found = {"Pod": f"what is free is not known, and a figure with + counts only namespace {scenario.namespace}"}
    if not sees(scenario, "Node"):
        return found | {"Node": "only those with pods that you can see are shown, whatever their labels"}
    if scenario.state.of(Devices).pools.size:
        found[_CLAIMS] = "what is free is not known"
    return found | {_SLICES: "the devices of DRA drivers are not counted", _ZONES: "no report is shown as exporter"}


def columns(_wanted: Selection, _now: float) -> list[Column]:
    def free(title: str, resource: str) -> Column:
        def size(node: Json) -> int | None:
            return None if node["free"] is None else int(node["free"].get(resource, 0))

        def cell(node: Json) -> str:
            if node["allocatable"] is None:
                return UNKNOWN
            left = UNKNOWN if (found := size(node)) is None else approximate(resource, found)
            return f"{left}/{approximate(resource, node['allocatable'].get(resource, 0))}"

        return Column(title, size, cell)

    def free_gpus(node: Json) -> str:
        if not node["gpus"]:
            return UNKNOWN if node["gpus"] is None else NOTHING
        return f"{UNKNOWN if node['freeGpus'] is None else node['freeGpus']}/{node['gpus']}"

    def pods(node: Json) -> int:
        return int((node["seen"] or node)["used"].get(PODS, 0))

    return [
        Column("NAME", itemgetter("name")),
        Column("STATE", itemgetter("state")),
        Column("FREE-GPUS", itemgetter("freeGpus"), free_gpus),
        free("FREE-CPUS", CPU),
        free("FREE-MEMORY", MEMORY),
        Column("PODS", pods, lambda node: at_least(str(pods(node))) if node["seen"] else str(pods(node))),
        Column("REPORT", itemgetter("report")),
        Column("RACK", itemgetter("rack")),
        Column("TAINTS", lambda node: None if node["taints"] is None else ",".join(node["taints"]), wide=True),
    ]


def _nonzero(amounts: dict[str, int]) -> dict[str, int]:
    return {name: size for name, size in sorted(amounts.items()) if size > 0}


def _fullness(info: NodeInfo, free: dict[str, int] | None) -> str:
    if free is None:
        return "Ready"
    if all(entry.pod.belongs_to_node or entry.status in HELD for entry in info.entries.values()):
        return "Idle"
    lacks_gpus = any(map(is_gpu, free)) and not gpus(free)
    return "Full" if lacks_gpus or not all(map(free.get, (CPU, MEMORY, PODS))) else "Mixed"


_KINDS = frozenset({"Node", "Pod", _CLAIMS, _SLICES, _CLASSES, _ZONES})
NODES = Listing("nodes", Scope(_KINDS, pods="bound"), records, columns, consequences)
