"""Writes to the API server: counted, repeated where that is safe, and limited in number."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from shim.kube.client import JSON, Client
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.model.pod import Pod, decode_pod
from shim.model.resources import PODS
from shim.service.metrics import Metrics

_POLL_SECONDS = 0.02


async def until(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for the cache to show something."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not condition():
        if clock() >= deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


class Throttle:
    """A semaphore whose size halves on a 429 and creeps back with each success."""

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self._most, self._inside = most, 0
        self._line: deque[asyncio.Future[None]] = deque()
        self._halved_at = float("-inf")

    @property
    def waiting(self) -> int:
        return len(self._line)

    async def __aenter__(self) -> None:
        if self._line or self._inside >= int(self.limit):
            turn = asyncio.get_running_loop().create_future()
            self._line.append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                self._inside -= not turn.cancelled()
                self._admit()
                raise
        else:
            self._inside += 1

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._inside -= 1
        if error is None:
            self.limit = min(self.limit + 1 / self.limit, self._most)
        elif isinstance(error, ApiError) and error.status == 429:
            now = asyncio.get_running_loop().time()
            if now >= self._halved_at + 0.5:  # the requests that were in flight together fail together
                self.limit, self._halved_at = max(self.limit / 2, 1), now
        self._admit()

    def _admit(self) -> None:
        while self._line and self._inside < int(self.limit):
            if not (turn := self._line.popleft()).done():
                self._inside += 1
                turn.set_result(None)


class Writer:
    def __init__(self, client: Client, metrics: Metrics) -> None:
        self.client, self._metrics = client, metrics

    async def once(self, method: str, path: str, body: object = None, content_type: str = JSON) -> bytes:
        try:
            return await self.client.request(method, path, body, content_type=content_type)
        except FAILURES as error:
            self._metrics.write_errors.labels(error.status if isinstance(error, ApiError) else "none").inc()
            raise

    async def with_retry(self, method: str, path: str, body: object = None, content_type: str = JSON) -> bytes:
        """For a request that does no harm if it is applied twice."""
        backoff = Backoff()
        while True:
            try:
                return await self.once(method, path, body, content_type)
            except FAILURES as error:
                if not is_transient(error):
                    raise
                await backoff.sleep(error)

    async def read(self, pod: Pod) -> bytes | None:
        """The pod as the API server has it now. None if it is gone, even where another has taken its name."""
        try:
            raw = await self.with_retry("GET", pod_path(pod))
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return raw if decode_pod(raw).uid == pod.uid else None


def pod_path(pod: Pod, subresource: str = "") -> str:
    return PODS.path(pod.namespace, pod.name, subresource)


def field(raw: bytes, *path: str) -> Any:
    value = msgspec.json.decode(raw)
    for key in path:
        value = (value or {}).get(key)
    return value
