"""Prefer nodes that already have the pod's images, the more so the larger and the more widespread they are."""

import numpy as np

from shim.predicates.index import NodeIndex, Numbers

_SMALLEST, _LARGEST_EACH = 23 * 2**20, 1000 * 2**20


def scores(index: NodeIndex, images: tuple[str, ...]) -> Numbers:
    def evaluate() -> Numbers:
        total = np.zeros(len(index.present))
        for image in images:
            total += np.floor(_weighted_size(index, image))
        largest = _LARGEST_EACH * max(len(images), 1)
        scaled: Numbers = np.floor(100 * (total.clip(_SMALLEST, largest) - _SMALLEST) / (largest - _SMALLEST))
        return scaled

    return index.memo(("images", images), evaluate)


def _weighted_size(index: NodeIndex, image: str) -> Numbers:
    column = index.coded(("image", image), lambda node: node.images.get(image))
    sizes = np.array([size or 0 for size in column.values], np.float64).take(column.codes)
    return sizes * (int(np.count_nonzero(column.codes)) / (int(np.count_nonzero(index.present)) or 1))
