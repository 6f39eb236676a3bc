"""Prefers nodes that already have the pod's images, the more so the larger and the more widespread they are."""

import numpy as np

from shim.cache.columns import Rows
from shim.framework.cycle import CycleState, Scores
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Coded, NodeIndex, Numbers
from shim.model.pod import Pod
from shim.model.signature import PodSignature

_SMALLEST, _LARGEST_EACH = 23 * 2**20, 1000 * 2**20


class ImageLocality(NodePlugin):
    name = "image locality"

    def additive(self, cycle: CycleState, pod: Pod) -> bool:
        return True

    def node_scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        scores = cycle.index.memo(("images", signature.images), lambda: _scores(cycle.index, signature.images))
        return {self.name: 0 if scores is None else scores[rows]}


def _scores(index: NodeIndex, images: tuple[str, ...]) -> Numbers | None:
    total = np.zeros(len(index.present))
    for column in filter(None, map(index.image_sizes, images)):
        total += np.floor(_weighted_size(index, column))
    largest = _LARGEST_EACH * max(len(images), 1)
    scaled: Numbers = np.floor(100 * (total.clip(_SMALLEST, largest) - _SMALLEST) / (largest - _SMALLEST))
    return scaled if scaled.any() else None


def _weighted_size(index: NodeIndex, column: Coded[int]) -> Numbers:
    sizes = np.array([size or 0 for size in column.values], np.float64).take(column.codes)
    return sizes * (int(np.count_nonzero(column.codes)) / (int(np.count_nonzero(index.present)) or 1))
