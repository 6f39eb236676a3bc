"""The zone and region labels of bound volumes, which are older than their node affinity."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.node_attributes import Mask, NodeIndex
from shim.model.selectors import ZONE
from shim.plugins.predicates.volumes.claims import Mounted
from shim.plugins.predicates.volumes.objects import BETA_REGION, BETA_ZONE, REGION
from shim.plugins.predicates.volumes.state import Storage

WRONG_ZONE = "node(s) had no available volume zone"

_CURRENT_KEYS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


def filter_nodes(cycle: CycleState, mounted: Mounted) -> Iterator[FilterResult]:
    volumes = (cycle.state.of(Storage).volumes.get(claim.volume) for mount, claim in mounted if not mount.ephemeral)
    for volume in filter(None, volumes):
        for key in _CURRENT_KEYS:
            values = tuple(volume.labels.get(key, "").split("__"))
            if all(values):  # a label with an empty part is ignored whole
                outside = cycle.index.memo((WRONG_ZONE, key, values), partial(_outside, cycle.index, key, values))
                yield FilterResult(outside, WRONG_ZONE)


def _outside(index: NodeIndex, key: str, values: tuple[str, ...]) -> Mask:
    inside = np.where(
        index.labelled(key), index.label(key).among(values), index.label(_CURRENT_KEYS[key]).among(values)
    )
    zoned: Mask = np.any([index.labelled(each) for each in _CURRENT_KEYS], axis=0)
    return zoned & ~inside
