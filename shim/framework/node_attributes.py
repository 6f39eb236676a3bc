"""Node labels, taints and images as arrays of codes, so that a rule is evaluated once per distinct value.

The index belongs to one planner. It follows whichever snapshot it is shown, by rereading only the rows that differ.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from shim.cache.nodes import INDEXED, Nodes
from shim.model.node import Node
from shim.model.placement import NODE_NAME_FIELD, NodeTerm, Placement, Taint
from shim.model.selectors import Requirement, Selector, int64

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
T = TypeVar("T")
V = TypeVar("V", bound=Hashable)

_MEMO_SIZE = 1024
_LABEL_COLUMNS = 256
_HARD_EFFECTS = ("NoSchedule", "NoExecute")


class Coded(Generic[V]):
    """One attribute of every node. Code 0 stands for None: an absent label, or a row without a node."""

    def __init__(self, read: Callable[[Node], V | None], nodes: list[Node | None]) -> None:
        self._read = read
        self.values: list[V | None] = [None]
        self._code_of: dict[V | None, int] = {None: 0}
        self.codes: NDArray[np.intp] = np.array([self._code(node) for node in nodes], np.intp)

    def reread(self, row: int, node: Node | None) -> None:
        self.codes[row] = self._code(node)

    def where(self, accepts: Callable[[V | None], bool]) -> Mask:
        return np.fromiter(map(accepts, self.values), np.bool_, len(self.values)).take(self.codes)

    def among(self, values: tuple[V, ...]) -> Mask:
        wanted = np.zeros(len(self.values), np.bool_)
        wanted[[self._code_of[value] for value in values if value in self._code_of]] = True
        return wanted.take(self.codes)

    def sums(self, column: Numbers | Mask) -> Numbers:
        """By code. Rows without a value count for nothing."""
        sums = np.bincount(self.codes, column, len(self.values)).astype(np.float64, copy=False)
        sums[0] = 0
        return sums

    def _code(self, node: Node | None) -> int:
        value = self._read(node) if node else None
        code = self._code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code


class NodeIndex:
    def __init__(self) -> None:
        self.layout = -1
        self.nodes: list[Node | None] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.label_keys, self._images = Counter[str](), Counter[str]()
        """How many nodes have each. Pods may name any others, so those share one empty column."""
        self._generations = np.zeros(0, np.int64)
        self._columns: LRUCache[Hashable, Coded[Any]] = LRUCache(_LABEL_COLUMNS)
        self._memo: dict[Hashable, Any] = {}  # not an LRUCache, whose lookups would be a tenth of a placement

    def follow(self, nodes: Nodes) -> None:
        if nodes.layout == self.layout:
            return
        generations = nodes.generations[INDEXED]
        if len(generations) != len(self._generations):
            self.nodes, self._generations = [None] * len(generations), np.full(len(generations), -1)
            self.present = np.zeros(len(generations), np.bool_)
            self._columns.clear()
            self.label_keys, self._images = Counter(), Counter()
        for key in [key for key, column in self._columns.items() if len(column.values) > 2 * len(generations)]:
            del self._columns[key]  # mostly the values of nodes that are gone
        columns = list(self._columns.values())
        rows = np.flatnonzero(generations != self._generations).tolist()
        before = [node for row in rows if (node := self.nodes[row])]
        for row in rows:
            node = self.nodes[row] = nodes.at(row).node if row in nodes.names else None
            self.present[row] = node is not None
            for column in columns:
                column.reread(row, node)
        after = [node for row in rows if (node := self.nodes[row])]
        _recount(self.label_keys, (node.labels for node in before), (node.labels for node in after))
        _recount(self._images, (node.images for node in before), (node.images for node in after))
        self.layout, self._generations = nodes.layout, generations.copy()
        self.forget()

    def forget(self) -> None:
        self._memo.clear()

    def memo(self, key: Hashable, make: Callable[[], T]) -> T:
        """Kept until a node's labels, taints, images or size change. Never write to what this returns."""
        try:
            value: T = self._memo[key]
        except KeyError:
            if len(self._memo) >= _MEMO_SIZE:
                self._memo.clear()
            value = self._memo[key] = make()
        return value

    def coded(self, key: Hashable, read: Callable[[Node], V | None]) -> Coded[V]:
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = Coded(read, self.nodes)
        return column

    def label(self, key: str) -> Coded[str]:
        if key not in self.label_keys:
            return self.coded("absent", lambda _: None)
        return self.coded(("label", key), lambda node: node.labels.get(key))

    def image_sizes(self, image: str) -> Coded[int] | None:
        return self.coded(("image", image), lambda node: node.images.get(image)) if image in self._images else None

    def names(self) -> Coded[str]:
        return self.coded("name", lambda node: node.name)

    def taints(self) -> Coded[tuple[Taint, ...]]:
        return self.coded("taints", lambda node: node.taints or None)

    def labelled(self, key: str) -> Mask:
        return self.memo(("labelled", key), lambda: self.label(key).codes > 0)

    def selected(self, selector: Selector) -> Mask:
        mask = self.present.copy()
        for requirement in selector.requirements:
            if requirement.key in self.label_keys:
                mask &= self._satisfying(self.label(requirement.key), requirement)
            elif not requirement.accepts(None):
                return np.zeros_like(mask)
        return mask

    def _satisfying(self, column: Coded[str], requirement: Requirement) -> Mask:
        operator, values = requirement.operator, requirement.values
        if operator in ("In", "NotIn") and values:
            return column.among(values) if operator == "In" else ~column.among(values)
        if operator in ("Gt", "Lt") and len(values) == 1 and (bound := int64(values[0])) is not None:
            known, numbers = self.memo(("numbers", column), lambda: _numbers(column))
            return known & (numbers > bound if operator == "Gt" else numbers < bound)
        return np.where(column.codes > 0, requirement.accepts(""), requirement.accepts(None))

    def matching(self, terms: tuple[NodeTerm, ...]) -> Mask:
        """The nodes that match any of the terms."""
        mask = np.zeros_like(self.present)
        for term in terms:
            matches = self.selected(term.labels)
            for field in term.fields.requirements:
                matches &= self._satisfying(self.names(), field) if _is_name_test(field) else False
            mask |= matches
        return mask

    def wanted(self, placement: Placement) -> Mask:
        """The nodes that match the node selector and the required node affinity."""

        def evaluate() -> Mask:
            selected = self.selected(placement.selector)
            return selected if placement.required is None else selected & self.matching(placement.required)

        return self.memo(("wanted", placement.selector, placement.required), evaluate)

    def untolerated(self, placement: Placement) -> Mask:
        """The nodes with a NoSchedule or NoExecute taint that is not tolerated."""

        def rejects(taints: tuple[Taint, ...] | None) -> bool:
            return any(taint.effect in _HARD_EFFECTS and not placement.tolerates(taint) for taint in taints or ())

        return self.memo(("untolerated", placement.tolerations), lambda: self.taints().where(rejects))

    def domain_totals(self, key: str, column: Numbers) -> Numbers:
        """For each node, the column's sum over the nodes that have its value of a label; 0 where it has none."""
        label = self.label(key)
        if self.one_node_each(key):
            return column * self.memo(("labelled, as numbers", key), lambda: self.labelled(key).astype(np.float64))
        return label.sums(column).take(label.codes, mode="clip")

    def domains(self, key: str) -> NDArray[Any]:
        """Equal for the nodes of one domain, and for all that are a domain of their own."""
        return self.labelled(key) if self.one_node_each(key) else self.label(key).codes

    def one_node_each(self, key: str) -> bool:
        return self.memo(("one node each", key), lambda: bool(self.label(key).sums(self.present).max() <= 1))

    def name_order(self) -> Numbers:
        """Between -1 and 0, the highest for the first name. Added to whole scores, it breaks their ties."""

        def rank() -> Numbers:
            rows = sorted(range(len(self.nodes)), key=[node.name if node else "" for node in self.nodes].__getitem__)
            order = np.zeros(len(rows))
            order[rows] = np.linspace(0, -0.5, len(rows))
            return order

        return self.memo("name order", rank)


def _numbers(column: Coded[str]) -> tuple[Mask, NDArray[np.int64]]:
    """Where the label is a number, and that number."""
    numbers = [int64(value) for value in column.values]
    known = np.array([each is not None for each in numbers])
    return known.take(column.codes), np.array([each or 0 for each in numbers], np.int64).take(column.codes)


def _recount(counts: Counter[str], gone: Iterable[Iterable[str]], come: Iterable[Iterable[str]]) -> None:
    counts.update(chain.from_iterable(come))
    for name, number in Counter(chain.from_iterable(gone)).items():
        if left := counts.pop(name) - number:
            counts[name] = left


def _is_name_test(field: Requirement) -> bool:
    return field.key == NODE_NAME_FIELD and field.operator in ("In", "NotIn") and len(field.values) == 1
