"""The running agent: read the node, publish what changed, repeat.

It polls. The pod-resources API has no watch, and sysfs sends no file events, so nothing else would see every change.
"""

import threading
import time
from collections.abc import Callable
from typing import NoReturn

from shim.agent.assemble import to_annotation
from shim.agent.collector import Collector
from shim.agent.node import CallError, NodeClient
from shim.agent.publisher import PATCH_INTERVAL_SECONDS, Publisher
from shim.agent.sources import SourceError
from shim.agent.status import Status, serve
from shim.kube.retry import Backoff
from shim.model.report import withdrawal
from shim.runtime.address import parse_address

POLL_SECONDS = 0.5
FIRST_EVENT_SECONDS = 10
MAX_REWATCH_SECONDS = 16
WITHDRAW_SECONDS = 5
"""How long the sources may fail before the last report is taken back. A kubelet restarts in less."""


def run(collector: Collector, connect: Callable[[], NodeClient], listen: str) -> NoReturn:
    host, port = parse_address(listen)
    node, status = connect(), Status()
    serve(status, host, port)
    Agent(collector, node, status).run()


class Agent:
    def __init__(self, collector: Collector, node: NodeClient, status: Status) -> None:
        self._collector = collector
        self._node = node
        self._status = status
        self._publisher = Publisher(self._patch, time.monotonic)
        self._watch_answered = threading.Event()
        self._failing_since: float | None = None

    def run(self) -> NoReturn:
        watcher = threading.Thread(target=self._watch, name="watch", daemon=True)
        watcher.start()
        # See the node first, so that a restart does not patch needlessly. This times out if the node does not exist.
        self._watch_answered.wait(FIRST_EVENT_SECONDS)
        while watcher.is_alive():
            self._round()
            # Read again as soon as a patch is allowed, so that what is sent is fresh.
            time.sleep(min(self._publisher.wait_seconds(), PATCH_INTERVAL_SECONDS) or POLL_SECONDS)
        raise RuntimeError("the node's watch crashed")

    def _round(self) -> None:
        self._status.begin_round()
        if (annotation := self._read()) is None:
            return
        self._status.report_bytes.set(len(annotation.encode()))
        try:
            if self._publisher.publish(annotation):
                self._status.succeeded("patch")
        except CallError as error:
            self._status.failed("patch", error)

    def _read(self) -> str | None:
        """What the node's annotation should be. None to leave it as it is."""
        try:
            document = self._collector.collect()
            annotation = to_annotation(document)
        except SourceError as error:
            self._status.failed("read", error)
            self._failing_since = self._failing_since or time.monotonic()
            return withdrawal(str(error)) if time.monotonic() - self._failing_since >= WITHDRAW_SECONDS else None
        self._failing_since = None
        if problem := document.get("problem"):
            self._status.failed("read", SourceError(problem))
        else:
            self._status.succeeded("read")
        return annotation

    def _patch(self, annotation: str) -> None:
        self._node.patch(annotation)
        self._status.patches.inc()

    def _watch(self) -> NoReturn:
        backoff = Backoff(1, MAX_REWATCH_SECONDS)
        while True:
            try:
                for event in self._node.watch():
                    self._publisher.observe(event)
                    self._status.succeeded("watch")
                    self._watch_answered.set()
                    backoff.reset()
            except CallError as error:
                self._status.failed("watch", error)
                self._watch_answered.set()
            time.sleep(backoff.delay())
