"""Writes to the API server: counted, repeated where that is safe, and limited in number."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import msgspec

from shim.kube.client import JSON, STRATEGIC_PATCH, Client, metadata_only
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, Failure, is_transient
from shim.model.pod import Pod, decode_pod
from shim.model.resources import PODS
from shim.service.metrics import Metrics
from shim.service.precedence import Precedence
from shim.service.slots import RetryBudget, Slots
from shim.service.tenant_log import TenantLog

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_SLOTS = 32


class UnwantedError(Exception):
    """The reason for a write has passed."""


def always() -> bool:
    return True


async def until(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for the cache to show something."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not condition():
        if clock() >= deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


class Writer:
    """Each write is made for a namespace, whose slots and retries it uses."""

    def __init__(self, client: Client, metrics: Metrics) -> None:
        self.client, self._metrics = client, metrics
        self._log = TenantLog(log)
        self.retries, self.precedence = RetryBudget(), Precedence()
        self.slots = Slots(_SLOTS)
        """For all writes but binds, pods' statuses and events, which have slots of their own."""

    async def once(
        self, namespace: str, method: str, path: str, body: object = None, content_type: str = JSON, accept: str = JSON
    ) -> bytes:
        """The caller holds a slot."""
        try:
            reply = await self.client.request(method, path, body, content_type=content_type, accept=accept)
        except FAILURES as error:
            self._metrics.write_errors.labels(error.status if isinstance(error, ApiError) else "none").inc()
            raise
        self.retries.note_success(namespace)
        return reply

    async def patch_status(self, pod: Pod, status: object) -> None:
        """Once, and the caller holds a slot. The API server is spared a strict decoding, and sending the pod back."""
        path = f"{pod_path(pod, 'status')}?fieldValidation=Ignore"
        patch = {"metadata": {"uid": pod.uid}, "status": status}
        await self.once(pod.namespace, "PATCH", path, patch, STRATEGIC_PATCH, metadata_only(JSON))

    async def before_retry(
        self, namespace: str, backoff: Backoff, error: Failure, wanted: Callable[[], bool] = always
    ) -> None:
        """The caller holds no slot."""
        await backoff.sleep(error)
        await self.retries.spend(namespace, wanted)

    async def with_retry(
        self,
        namespace: str,
        method: str,
        path: str,
        body: object = None,
        content_type: str = JSON,
        *,
        wanted: Callable[[], bool] = always,
        may_pass: Callable[[Failure], bool] = is_transient,
    ) -> bytes:
        """For a request that does no harm if it is applied twice.

        Raises UnwantedError in place of any try, the first or a later one, that is no longer `wanted`.
        """
        backoff = Backoff()
        while True:
            try:
                async with self.slots.of(namespace):
                    if not wanted():
                        raise UnwantedError
                    return await self.once(namespace, method, path, body, content_type)
            except FAILURES as error:
                if not may_pass(error):
                    raise
                self._log.warning(namespace, "Repeating a write: %s", error)
                await self.before_retry(namespace, backoff, error, wanted)

    async def get(self, path: str) -> bytes:
        """A read passes no webhook, so it takes no slot."""
        backoff = Backoff()
        while True:
            try:
                return await self.client.get(path)
            except FAILURES as error:
                if not is_transient(error):
                    raise
                await backoff.sleep(error)

    async def read(self, pod: Pod) -> bytes | None:
        """The pod as the API server has it now. None if it is gone, even where another has taken its name."""
        try:
            raw = await self.get(pod_path(pod))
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
