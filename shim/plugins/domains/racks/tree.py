"""The network as a tree of domains, from the nodes' labels. A domain is the path of values from the top."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shim.framework.node_attributes import Mask, NodeIndex

Counts = NDArray[np.int64]
HOSTNAME = "kubernetes.io/hostname"

_FABRICS = (
    [f"fabric.topograph.run/tier-{tier}" for tier in (3, 2, 1, 0)],
    [f"network.topology.nvidia.com/{name}" for name in ("core", "spine", "leaf")],
    [f"cloud.google.com/gce-topology-{name}" for name in ("block", "subblock")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3, 4)],
    [f"oci.oraclecloud.com/rdma.{name}_id" for name in ("hpc_island", "network_block", "local_block")],
    [f"oci.oraclecloud.com/host.{name}_id" for name in ("network_block", "rack")],
)
_NVLINK = (
    ["accelerator.topograph.run/domain", "accelerator.topograph.run/sub-domain"],
    ["network.topology.nvidia.com/accelerator"],
    ["nvidia.com/gpu.clique"],
    ["topology.k8s.aws/ultraserver-id"],
    ["ds.coreweave.com/nvlink.domain"],
)


def levels_in_use(index: NodeIndex, given: tuple[str, ...] | None) -> tuple[str, ...]:
    """Those given, or else the known labels that most nodes have: one fabric's, and below them NVLink's."""

    def commonest(families: Sequence[list[str]]) -> list[str]:
        family = max(families, key=lambda labels: max(index.label_keys[label] for label in labels))
        return [label for label in family if label in index.label_keys]

    return index.memo("levels", lambda: (*commonest(_FABRICS), *commonest(_NVLINK))) if given is None else given


class Tree:
    """A node that lacks a level's label shares that domain only with the nodes that share its next label."""

    def __init__(self, index: NodeIndex, levels: tuple[str, ...]) -> None:
        self.levels, self._index = levels, index
        keys, below = list[Counts](), np.arange(len(index.nodes))
        for label in map(index.label, reversed(levels)):
            in_order = np.argsort(np.argsort([value or "" for value in label.values]))
            keys.insert(0, below := np.where(label.codes > 0, in_order[label.codes], len(in_order) + below))
        self.codes = np.zeros((len(levels), len(index.nodes)), np.int64)
        """For each level, each node's domain. Domains are numbered in the order of their paths."""
        self.firsts: list[Counts] = []
        """For each level, a node of each domain."""
        above = np.zeros(len(index.nodes), np.int64)
        for level, key in enumerate(keys):
            paths = above * (key.max(initial=0) + 1) + key
            _, firsts, above = np.unique(paths, return_index=True, return_inverse=True)
            self.codes[level] = above
            self.firsts.append(firsts)

    @classmethod
    def of(cls, index: NodeIndex, levels: tuple[str, ...]) -> "Tree":
        return index.memo(("tree", levels), lambda: cls(index, levels))

    def sums(self, level: int, column: Counts | Mask) -> NDArray[np.float64]:
        """By domain."""
        return np.bincount(self.codes[level], column).astype(np.float64, copy=False)

    def labelled(self, level: int) -> Mask:
        return self._index.labelled(self.levels[level])

    def around(self, level: int, row: int) -> Mask:
        """The nodes in the same domain as this one."""
        nodes: Mask = self.codes[level] == self.codes[level, row]
        return nodes

    def spread(self, rows: Sequence[int] | Counts) -> list[int]:
        """How many domains of each level these nodes lie in."""
        return [len(np.unique(codes[rows])) for codes in self.codes]

    def name(self, level: int, row: int) -> str:
        node = self._index.nodes[row]
        return "/".join(node.labels.get(label, "-") if node else "-" for label in self.levels[: level + 1])
