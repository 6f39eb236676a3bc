"""A plugin's filter or score in the form that a batch needs: for a few tiers of nodes, and updated pod by pod."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shim.framework.node_attributes import Mask

Tier = tuple[int, ...]
"""The nodes that a rule cannot tell apart."""


class BatchRule:
    """The base class passes all nodes, and scores them alike."""

    def __init__(self, excluded: Mask | None = None) -> None:
        self.excluded = excluded
        """The nodes that no replica can get, wherever the others go."""

    def tiers(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]] | None:
        """For each place in a Tier, its value on these rows. None if tiers cannot describe them."""
        return []

    def allows(self, tier: Tier) -> bool:
        """For the next replica."""
        return True

    def scores(self, tiers: Sequence[Tier], sizes: Sequence[int]) -> Sequence[int]:
        """Given all that are feasible, and how many nodes each has. A tier may come more than once. Empty for none."""
        return ()

    def place(self, row: int, tier: Tier) -> Tier:
        """A replica goes to the node. Returns the node's new tier."""
        return tier
