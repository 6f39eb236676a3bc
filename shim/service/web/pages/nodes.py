"""The table of nodes, the racks, and a node's page."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PLACED
from shim.model.cached import cached_property
from shim.model.errors import UserError
from shim.model.grouping import grouped
from shim.model.node import Node
from shim.model.quantity import CPU, MEMORY, PODS
from shim.model.text import natural_key
from shim.plugins.predicates.dra.report import devices_of, with_devices
from shim.plugins.predicates.dra.state import Devices
from shim.service.web.pages.fields import amount_fields
from shim.service.web.pages.numa_map import numa_map
from shim.service.web.pages.pods import pod_table
from shim.service.web.pages.summary import DashboardSummary
from shim.service.web.pages.table import Among, Given, GoneError, Number, Table, Term, Text, terms_of
from shim.service.web.pages.usage_bars import filled, gauge
from shim.service.web.yunikorn_records import Record
from shim.views.amounts import in_order, is_gpu, is_notable
from shim.views.states import closed_state, report_state

_MOST_DEVICES, _MOST_DRAWN, _RACKS_A_PAGE = 256, 288, 48
_OPEN = "Schedulable"


@dataclass
class _Host:
    cluster: DashboardSummary
    node: Node
    info: NodeInfo

    @cached_property
    def fill(self) -> tuple[Mapping[str, int], Mapping[str, int]]:
        """What is requested and what is allocatable, with the devices of DRA drivers."""
        state, used, allocatable = self.cluster.state, self.info.used, dict(self.node.allocatable)
        if not state.of(Devices).pools.size:
            return used, allocatable
        return with_devices(state, [(self.node, self.info)], used, allocatable)

    @property
    def free(self) -> dict[str, int]:
        used, allocatable = self.fill
        return {name: size - used.get(name, 0) for name, size in allocatable.items()}

    @property
    def rack(self) -> str:
        return self.cluster.racks[self.info.row]

    @property
    def is_open(self) -> bool:
        return self.state == _OPEN

    @property
    def state(self) -> str:
        return closed_state(self.node, self.cluster.pool) or _OPEN


def nodes(cluster: DashboardSummary, given: Given) -> Record:
    return _node_table(cluster).view(_hosts(cluster), given)


def node(cluster: DashboardSummary, given: Given) -> Record:
    info = cluster.state.nodes.by_name.get(given.get("id", ""))
    if not (info and info.node):
        raise GoneError("There is no such node.")
    devices = list(devices_of(cluster.state, info.node))[:_MOST_DEVICES]
    details = {
        "labels": sorted(map(list, info.node.labels.items())),
        "report": report_state(info),
        "numa": numa_map(info),
        "devices": [
            {"kind": it.driver, "id": it.device, "holders": it.holders, "obstacle": it.obstacle} for it in devices
        ],
    }
    entries = (entry for entry in info.entries.values() if not entry.vacancy)
    page = {"node": _describe(_Host(cluster, info.node, info)) | details}
    return pod_table(cluster).by_name().view(entries, given) | page


def racks(cluster: DashboardSummary, given: Given) -> Record:
    """The filter is that of the nodes. A rack with any match is drawn whole."""
    choices = [name for name in in_order(+Counter(cluster.fill[1])) if is_notable(name)] or [CPU]
    shown = given.get("show") or next(filter(is_gpu, choices), choices[0])
    if shown not in choices:
        raise UserError(f"show must be one of {', '.join(choices)}")
    hosts, node_table = _hosts(cluster), _node_table(cluster)
    matches = {host.node.name: host.rack for host in node_table.matching(hosts, terms_of(given))}
    by_rack = grouped((host.rack, host) for host in hosts)

    def total(rack: str, side: int) -> int:
        return sum(host.fill[side].get(shown, 0) for host in by_rack[rack])

    def square(host: _Host) -> list[object]:
        used, most = (side.get(shown, 0) for side in host.fill)
        return [host.node.name, round(used / most, 2) if most else None, host.state, host.node.name in matches]

    def describe(rack: str) -> Record:
        ordered = sorted(by_rack[rack], key=lambda host: natural_key(host.node.name))
        if len(ordered) > _MOST_DRAWN:
            ordered.sort(key=lambda host: host.node.name not in matches)
        return {
            "id": rack,
            "size": len(ordered),
            "gauge": gauge(shown, used=total(rack, 0), max=total(rack, 1)),
            "nodes": list(map(square, ordered[:_MOST_DRAWN])),
        }

    fields: dict[str, Text[str] | Number[str]] = {
        "name": Text(str),
        "nodes": Number(lambda rack: len(by_rack[rack])),
        "requested": Number(lambda rack: total(rack, 0)),
        "free": Number(lambda rack: sum(max(host.free.get(shown, 0), 0) for host in by_rack[rack] if host.is_open)),
    }
    page = Table[str](fields, str, describe, order=operator.not_, size=_RACKS_A_PAGE).page(
        list(set(matches.values())), given
    )
    return page | {
        "fields": node_table.names,
        "levels": list(cluster.network.levels),
        "shown": shown,
        "choices": choices,
    }


def _hosts(cluster: DashboardSummary) -> list[_Host]:
    return [_Host(cluster, *each) for each in cluster.state.nodes.existing()]


def _node_table(cluster: DashboardSummary) -> Table[_Host]:
    def by_pods(field: str) -> Among[_Host]:
        def holding(value: str) -> Callable[[_Host], bool]:
            pods = pod_table(cluster).matching(cluster.pods, [Term(field, "=", value)])
            names = {entry.node for entry in pods if entry.status in PLACED}
            return lambda host: host.node.name in names

        return Among(holding)

    fields: dict[str, Text[_Host] | Number[_Host] | Among[_Host]] = {
        "name": Text(lambda host: host.node.name, searched=False),
        "domain": Text(lambda host: host.rack, below="/"),
        "state": Text(lambda host: host.state, searched=False),
        "taint": Among(lambda key: lambda host: any(taint.key == key for taint in host.node.taints)),
        **{field: by_pods(field) for field in ("queue", "job", "gang", "application", "namespace", "user")},
        **amount_fields(lambda host: host.fill[0]),
        **amount_fields(lambda host: host.free, "free-"),
        "pods": Number(lambda host: host.info.used.get(PODS, 0)),
    }
    return Table(fields, lambda host: host.node.name, _describe, labels=lambda host: host.node.labels, facet="state")


def _describe(host: _Host) -> Record:
    node = host.node
    return {
        "id": node.name,
        "domain": host.rack,
        "state": host.state,
        "taints": [taint.text for taint in node.taints],
        "notes": [note for note in (node.fault, host.info.refusal) if note],
        "gauges": filled(*host.fill, also=[CPU, MEMORY, PODS]),
    }
