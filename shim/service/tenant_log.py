"""Warnings that a tenant can cause at will, limited so that they cannot flood the log."""

import logging
from collections.abc import Iterator
from itertools import count

from cachetools import TTLCache

WARNINGS_PER_MINUTE = 10


class TenantLog:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._counts: TTLCache[str, Iterator[int]] = TTLCache(4096, 60)

    def warning(self, namespace: str, message: str, *args: object) -> None:
        earlier = next(self._counts.setdefault(namespace, count()))
        if earlier == WARNINGS_PER_MINUTE:
            self._log.warning("For up to a minute, more such warnings about %s show only at the level debug", namespace)
        self._log.log(logging.WARNING if earlier < WARNINGS_PER_MINUTE else logging.DEBUG, message, *args)
