"""Which nodes can use a volume, a class or a capacity: its node affinity or topology, as a mask."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask, NodeIndex
from shim.model.grouping import grouped
from shim.model.node import Node
from shim.model.selectors import ZONE
from shim.plugins.predicates.volumes.objects import Reach, Volume
from shim.plugins.predicates.volumes.state import Storage


def named(cycle: CycleState, names: Iterable[str]) -> Mask:
    """Those of the nodes that exist."""
    mask, infos = np.zeros_like(cycle.index.present), cycle.state.nodes.by_name
    mask[[info.row for info in map(infos.get, names) if info and info.node]] = True
    return mask


def same_topology(cycle: CycleState, name: str, driver: str) -> Mask:
    """Where a volume that the driver makes for that node can be used. If it does not say, in the node's zone."""
    mask, csi_node = named(cycle, [name]), cycle.state.of(Storage).csi_nodes.get(name)
    if not mask.any():
        return mask
    keys = (csi_node.topology_keys.get(driver) if csi_node else ()) or (ZONE,)
    columns = [cycle.index.label(key).codes for key in keys]
    same: Mask = np.logical_and.reduce([cycle.index.present, *(codes == codes[mask.argmax()] for codes in columns)])
    return same


def reached(index: NodeIndex, reach: Reach) -> Mask:
    mask = np.zeros_like(index.present)
    for selector in reach:
        mask |= index.selected(selector)
    return mask


def reached_rows(index: NodeIndex, reach: Reach) -> list[int]:
    """Without a pass over all nodes for the usual local volume, of which there are thousands."""
    if len(reach) == 1 and len(tests := reach[0].requirements) == 1 and tests[0].operator == "In":
        rows = index.memo(("rows by label", tests[0].key), partial(_rows_by_label, index, tests[0].key))
        return [row for value in tests[0].values for row in rows.get(value, ())]
    found: list[int] = np.flatnonzero(reached(index, reach)).tolist()
    return found


def can_attach(cycle: CycleState, volume: Volume) -> Mask:
    """The nodes that can use a bound volume. An in-tree one has other zone labels where CSI has taken over."""
    mask = reached(cycle.index, volume.reach)
    if volume.migrated_reach == volume.reach:
        return mask
    return np.where(_migrated(cycle, volume.plugin), reached(cycle.index, volume.migrated_reach), mask)


def can_attach_to(storage: Storage, volume: Volume, node: Node) -> bool:
    """`can_attach` for one node."""
    csi_node = storage.csi_nodes.get(node.name)
    reach = volume.migrated_reach if csi_node and volume.plugin in csi_node.migrated else volume.reach
    return any(selector.matches(node.labels) for selector in reach)


def _migrated(cycle: CycleState, plugin: str) -> Mask:
    csi_nodes, layout = cycle.state.of(Storage).csi_nodes, cycle.index.layout
    memo = cycle.memos.get(("migrated", plugin))
    if memo is None or memo[0] is not csi_nodes or memo[1] != layout:
        nodes = named(cycle, (each.key for each in csi_nodes.values() if plugin in each.migrated))
        memo = cycle.memos["migrated", plugin] = csi_nodes, layout, nodes
    mask: Mask = memo[2]
    return mask


def _rows_by_label(index: NodeIndex, key: str) -> dict[str | None, list[int]]:
    label = index.label(key)
    return grouped((label.values[code], row) for row, code in enumerate(label.codes.tolist()))
