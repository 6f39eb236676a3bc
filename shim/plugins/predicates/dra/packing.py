"""`--scoring pack` for claims: keep whole devices and whole nodes free. docs/packing.md gives the points."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.plugins.predicates.dra.candidates import candidates, unmetered
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.search import Pick
from shim.plugins.predicates.dra.stock import Stock, places

_WHOLE_DEVICES, _TIGHT_FIT = 400, 200


class Waste(NamedTuple):
    """What a pod's picks do to one node."""

    opened: int
    """Unused devices of which it takes a share or a partition."""
    left: int
    """Unused devices of the kind that it asks for, afterwards."""


def waste_of(stock: Stock, picks: tuple[Pick, ...], classes: Mapping[str, DeviceClass]) -> Waste:
    picks, fullness = tuple(each for each in picks if not each.request.admin), stock.fullness(stock.left)
    suitable, picked = 0, {each.place for each in picks}
    for request in {each.request for each in picks}:
        suitable |= candidates(stock, request, classes, unmetered).tolerated & ~stock.taken
    opened = {each for place in picked for each in stock.parents(place)[:1] if not fullness.get(each)}
    others = ((stock.parents(place) or [(place,)])[0] for place in places(suitable) if place not in picked)
    return Waste(len(opened), len({each for each in others if not fullness.get(each)} - opened))


def points(waste: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each of the nodes that are compared, from its `Waste`."""
    opened, left = waste.T
    scores: NDArray[np.float64] = np.floor(_TIGHT_FIT * (1 - left / max(left.max(), 1)))
    scores[opened == opened.min()] += _WHOLE_DEVICES
    return scores
