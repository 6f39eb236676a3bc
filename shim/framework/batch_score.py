"""A relative score in the form that a batch needs: for a few tiers of nodes, and updated pod by pod."""

import numpy as np
from numpy.typing import NDArray

Tier = tuple[int, ...]
"""Nodes in one tier get the same score."""


class BatchScore:
    """The base class scores all nodes alike."""

    def tiers(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]] | None:
        """For each place in a Tier, its value on these rows. None if they cannot be scored by tiers."""
        return []

    def count(self, tier: Tier, change: int) -> None:
        """That many more nodes of the tier have room."""

    def place(self, row: int, tier: Tier) -> Tier:
        """A replica goes to the node. Returns the node's new tier."""
        return tier

    def scores(self, tiers: list[Tier]) -> list[int]:
        return [0] * len(tiers)
