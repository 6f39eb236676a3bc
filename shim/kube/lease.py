"""One Lease, as one contender sees and writes it.

Waiting is measured on the contender's own monotonic clock, from when it saw the Lease change. The times written in the
Lease are only for people.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.kube.timestamps import micro_time
from shim.model.resources import LEASES


@dataclass(frozen=True, slots=True)
class Contender:
    identity: str
    duration: float
    """How long others must wait for it once it falls silent."""
    timeout: float
    """Of one request."""
    annotations: Mapping[str, str]
    """Written with every claim."""


class _Body(msgspec.Struct):
    metadata: dict[str, Any]
    spec: dict[str, Any] = {}


class Lease:
    def __init__(self, client: Client, namespace: str, name: str, me: Contender) -> None:
        self._client, self._namespace, self._name, self._me = client, namespace, name, me
        self._seen: _Body | None = None
        self._taken_until = -math.inf

    def __str__(self) -> str:
        return f"{self._namespace}/{self._name}"

    @property
    def exists(self) -> bool:
        return self._seen is not None

    @property
    def holder(self) -> str:
        return (self._seen and self._seen.spec.get("holderIdentity")) or ""

    def annotation(self, key: str) -> str:
        return (self._seen and self._seen.metadata.get("annotations", {}).get(key)) or ""

    def is_taken(self) -> bool:
        return time.monotonic() < self._taken_until

    async def read(self) -> None:
        try:
            await self._exchange("GET", self._name)
        except ApiError as error:
            if error.status != 404:
                raise
            self._forget()

    async def claim(self) -> None:
        """Write ourselves in, if nobody has written since we last looked."""
        spec, now = dict(self._seen.spec) if self._seen else {}, micro_time(time.time())
        if self.holder != self._me.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._seen else 0
            spec |= {"holderIdentity": self._me.identity, "acquireTime": now, "leaseTransitions": transitions}
        await self._write(spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._me.duration)})

    async def release(self) -> None:
        await self.read()
        if self._seen and self.holder == self._me.identity:
            freed = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": micro_time(time.time())}
            await self._write(self._seen.spec | freed)

    def restart_wait(self) -> None:
        if self._seen:
            self._taken_until = time.monotonic() + self._wait(self._seen.spec.get("leaseDurationSeconds"))

    def _wait(self, duration: float | None) -> float:
        """How long after its last change the Lease may be claimed."""
        return -math.inf if self.holder in ("", self._me.identity) else duration or self._me.duration

    def _forget(self) -> None:
        self.restart_wait()  # whoever held it may have renewed it since we looked, and leads on
        self._seen = None

    async def _write(self, spec: dict[str, Any]) -> None:
        metadata: dict[str, Any] = dict(self._seen.metadata) if self._seen else {"name": self._name}
        if self._me.annotations:
            metadata["annotations"] = {**metadata.get("annotations", {}), **self._me.annotations}
        method, name = ("PUT", self._name) if self._seen else ("POST", "")
        await self._exchange(method, name, _Body(metadata, spec))

    async def _exchange(self, method: str, name: str, body: _Body | None = None) -> None:
        path = LEASES.path(self._namespace, name)
        reply = await self._client.request(method, path, body, timeout=self._me.timeout, guarded=False)
        before, self._seen = self._seen, msgspec.json.decode(reply, type=_Body)
        if not before or before.spec != self._seen.spec:
            self.restart_wait()
