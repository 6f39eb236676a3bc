"""Values as small numbers, so that arrays can hold them."""

from collections.abc import Hashable
from typing import Any


class Codes:
    """Numbers distinct values from 0, and keeps an example of each."""

    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = {}
        self.examples: list[Any] = []

    def of(self, key: Hashable, example: object) -> int:
        code = self._codes.setdefault(key, len(self._codes))
        if code == len(self.examples):
            self.examples.append(example)
        return code
