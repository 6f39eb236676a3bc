"""Warnings about a namespace's quota annotation that cannot be read, and so holds its new pods."""

import logging
from collections.abc import Iterable

from immutables import Map

from shim.cache.state import State
from shim.model.objects import Namespace
from shim.queues.namespace_quota import namespace_quota
from shim.service.status.events import WARNING, Recorder, Subject

log = logging.getLogger(__name__)


class QuotaWarnings:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seen: Map[str, Namespace] = Map()

    def notice(self, _before: State, after: State, _uids: Iterable[str]) -> None:
        seen, self._seen = self._seen, after.listers.namespaces
        for name, namespace in self._seen.items() if self._seen is not seen else ():
            if namespace.annotations and namespace is not seen.get(name):
                for warning in namespace_quota(namespace.annotations).warnings:
                    log.warning("Namespace %s: %s", name, warning)
                    subject = Subject("v1", "Namespace", name, namespace.uid, name)
                    self._recorder.record(subject, WARNING, "QueuesWarning", "Configuring", warning)
