"""Lets kube-scheduler go first for room that both want. Were both to bind at once, the kubelet would fail one pod."""

import time
from collections.abc import Callable, Iterable

from cachetools import LRUCache

from shim.cache.foreign_pending import BySignature
from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator, OverdueError
from shim.model.memos import forgettable
from shim.model.pod import Pod
from shim.planner.contention import contender
from shim.service.writer import until

REACTION_SECONDS = 2.0
"""kube-scheduler acts within milliseconds. After this long it will not, or at a moment that is unlikely to be ours."""
LONGEST_WAIT_SECONDS = 5.0
CPU_SHARE, CPU_BURST_SECONDS = 0.25, 0.5
"""Its pods are judged on the event loop, and any tenant can write them. Past this much time, binds do not give way."""


class GiveWay:
    def __init__(self, snapshot: Callable[[], State], evaluator: NodeEvaluator) -> None:
        self._snapshot, self._evaluator, self._seen = snapshot, evaluator, snapshot()
        self._gained_at: dict[str, float] = {}
        """By node, while kube-scheduler has pods that wait for room."""
        self._busy_at = time.monotonic()
        """When it last got a pod, or was done with one."""
        self._found: LRUCache[str, tuple[NodeInfo | None, Pod]] = forgettable(LRUCache(1024))
        """By node, the last contender. It stands while neither changes, so that a waiting bind costs little."""
        self._repaid_at = 0.0
        """When the CPU time that was spent will have been earned back."""

    def notice(self, *_: object) -> None:
        before, state, now = self._seen, self._snapshot(), time.monotonic()
        self._seen = state
        if state.foreign_pending.untried is not before.foreign_pending.untried:
            self._busy_at = now
        if not state.foreign_pending.unschedulable:
            self._gained_at.clear()
        elif state is not before:
            self._gained_at = {node: at for node, at in self._gained_at.items() if now < at + REACTION_SECONDS}
            rows = state.nodes.gained_since(before.nodes).tolist()
            self._gained_at |= {state.nodes.names[row]: now for row in rows if row in state.nodes.names}

    async def wait(self, nodes: Iterable[str]) -> None:
        """Until none of its pods is about to take these nodes' room. One that does so voids our plan."""
        if not self._snapshot().foreign_pending.pods:
            return
        contended = set(nodes)

        def is_clear() -> bool:
            self.notice()
            while contended and not self._is_contended(node := next(iter(contended))):
                contended.remove(node)
            return not contended

        await until(is_clear, LONGEST_WAIT_SECONDS)

    def _is_contended(self, node: str) -> bool:
        state, since, among = self._seen, time.monotonic() - REACTION_SECONDS, list[BySignature]()
        if self._busy_at > since:
            among.append(state.foreign_pending.untried)
        if self._gained_at.get(node, since) > since:
            among.append(state.foreign_pending.unschedulable)
        info = state.nodes.by_name.get(node)
        if found := self._found.get(node):
            then, pod = found
            if then is info and any(pod.uid in pods.get(pod.signature, ()) for pods in among):
                return True
        if other := self._contender(node, among) if any(among) else None:
            self._found[node] = info, other
        return other is not None

    def _contender(self, node: str, among: list[BySignature]) -> Pod | None:
        now, began = time.monotonic(), time.thread_time()
        repaid_at = max(self._repaid_at, now)
        if (allowed := CPU_BURST_SECONDS - (repaid_at - now) * CPU_SHARE) <= 0:
            return None
        try:
            with self._evaluator.until(lambda: time.thread_time() > began + allowed):
                return contender(self._evaluator, self._seen, node, among)
        except OverdueError:
            return None
        finally:
            self._repaid_at = repaid_at + (time.thread_time() - began) / CPU_SHARE
