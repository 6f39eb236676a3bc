"""Matching as array operations: one selector against many sets of labels, and one set against many selectors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from shim.model.selectors import Labels, Requirement, Selector

INDEXED_SIZE = 64
"""What is indexed is paid for by later pods. So rules that list more than this are matched through tables instead."""


class LabelTable:
    """Sets of labels, for selectors that name only these keys."""

    def __init__(self, labels: Sequence[Labels], keys: set[str]) -> None:
        self._size = len(labels)
        self._holders: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._masks: dict[tuple[str, bool, frozenset[str]], NDArray[np.bool_]] = {}
        for number, each in enumerate(labels):
            for key in each if len(each) < len(keys) else keys:
                if key in keys and key in each:
                    self._holders[key][each[key]].append(number)

    def matching(self, selector: Selector) -> NDArray[np.bool_]:
        mask = np.ones(self._size, np.bool_)
        for requirement in selector.requirements:
            if requirement.key in self._holders:
                mask &= self._accepted(requirement)
            elif not requirement.accepts(None):
                return np.zeros_like(mask)
        return mask

    def _accepted(self, requirement: Requirement) -> NDArray[np.bool_]:
        holders, without = self._holders[requirement.key], requirement.accepts(None)
        if requirement.operator in ("In", "NotIn"):
            exceptions = frozenset(holders.keys() & requirement.values)
        else:
            exceptions = frozenset(value for value in holders if requirement.accepts(value) != without)
        key = requirement.key, without, exceptions
        if key not in self._masks:
            mask = self._masks[key] = np.full(self._size, without)
            mask[[number for value in exceptions for number in holders[value]]] = not without
        return self._masks[key]


class SelectorTable:
    """Label selectors, which have no Gt or Lt. A match meets all that one demands, and nothing that it forbids."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._demanding: defaultdict[str | tuple[str, str], list[int]] = defaultdict(list)
        self._forbidding: defaultdict[str | tuple[str, str], list[int]] = defaultdict(list)
        demands = []
        for number, selector in enumerate(selectors):
            count = 0
            for each in selector.requirements:
                forbids = each.accepts(None)
                count += not forbids
                if each.operator == "Exists" or (each.operator == "DoesNotExist" and forbids):
                    marks: Iterable[str | tuple[str, str]] = () if each.values else (each.key,)
                else:
                    marks = {(each.key, value) for value in each.values} if each.operator in ("In", "NotIn") else ()
                for mark in marks:
                    (self._forbidding if forbids else self._demanding)[mark].append(number)
            demands.append(count)
        self._demands = np.array(demands, np.intp)

    def matching(self, labels: Labels) -> NDArray[np.bool_]:
        met: list[int] = []
        broken: list[int] = []
        for key, value in labels.items():
            for mark in ((key, value), key):
                met += self._demanding.get(mark, ())
                broken += self._forbidding.get(mark, ())
        mask: NDArray[np.bool_] = np.bincount(np.array(met, np.intp), minlength=len(self._demands)) == self._demands
        mask[broken] = False
        return mask


def keys_of(selectors: Iterable[Selector]) -> set[str]:
    return {each.key for selector in selectors for each in selector.requirements}
