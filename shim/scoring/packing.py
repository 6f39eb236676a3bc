"""`--scoring pack`: fill the nodes that are in use, and keep the cluster able to take large pods."""

from collections.abc import Hashable

from shim.model.shape import Shape
from shim.predicates.rule import Rows, View
from shim.scoring.allocation import Scores, least_allocated


class Packing:
    def epoch(self, view: View) -> Hashable:
        return tuple(view.state.accounts.config.resource_weights.items())

    def scores(self, view: View, shape: Shape, rows: Rows) -> dict[str, Scores]:
        weights = view.state.accounts.config.resource_weights
        return {"most allocated": 100 - least_allocated(view, shape, rows, weights)}
