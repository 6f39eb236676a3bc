"""Leader election on a Lease, by client-go's rules.

A Lease does not fence: the API server would accept a deposed leader's binds. So a leader counts itself deposed
`renew_deadline` after it *sent* its last good renewal, and a standby waits `duration` after it *saw* that renewal.
Both use their own monotonic clocks; the times written in the Lease are only for people.
"""

import asyncio
import contextlib
import logging
import math
import time
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.resources import LEASES
from shim.kube.timestamps import micro_time

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_FAILURES = (ApiError, UnreachableError, msgspec.DecodeError)


class _Lease(msgspec.Struct):
    metadata: dict[str, Any]
    spec: dict[str, Any] = {}

    @property
    def holder(self) -> str:
        return self.spec.get("holderIdentity") or ""


class Elector:
    """`identity` must be unique to the process. After `hold` returns, `acquire` may be called again."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str,
        duration: float = 15,
        renew_deadline: float = 10,
        retry: float = 2,
    ) -> None:
        if not 0 < retry < renew_deadline < duration:
            raise ValueError("a Lease needs 0 < retry < renew_deadline < duration")
        self.identity = identity
        self.error: Exception | None = None
        """The last failure; None while all is well."""
        self.tried = asyncio.Event()
        """Set once the first try at the Lease has ended, whichever way."""
        self._client = client
        self._namespace = namespace
        self._name = name
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry = retry
        self._poll = min(retry, POLL_SECONDS)
        self._lease: _Lease | None = None
        self._logged = ""
        self._leader_until = -math.inf
        self._taken_until = -math.inf

    def is_leader(self) -> bool:
        return time.monotonic() < self._leader_until

    async def acquire(self) -> None:
        """Return as the leader, however long that takes."""
        while True:
            pause = self._poll
            try:
                await self._read()
                if time.monotonic() >= self._taken_until:
                    self._leader_until = await self._claim()
                self.error, self._logged = None, ""
            except _FAILURES as error:
                pause = self._note(error)
            self.tried.set()
            if self.is_leader():
                return
            await asyncio.sleep(pause)

    async def hold(self) -> None:
        """Keep renewing; return as soon as leadership is lost."""
        pause = self._retry
        while self.is_leader():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._leader_until - time.monotonic()):
                    await asyncio.sleep(pause)
                    try:
                        await self._renew()
                        pause, self.error, self._logged = self._retry, None, ""
                    except _FAILURES as error:
                        pause = self._note(error)

    async def release(self) -> None:
        """Step down, and let a standby in at once. If that write fails, the Lease simply runs out."""
        self._leader_until = -math.inf
        for _ in range(3):  # a renewal that is still in flight can overtake us
            try:
                await self._read()
                if self._lease and self._lease.holder == self.identity:
                    await self._write(self._lease.spec | {"holderIdentity": "", "leaseDurationSeconds": 1})
                return
            except _FAILURES as error:
                if not _is_conflict(error):
                    self._note(error)
                    return

    async def _renew(self) -> None:
        if not self.is_leader():
            return
        try:
            until = await self._claim()
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            await self._read()  # our own renewal whose reply was lost, an edit, or a new leader
            if not self.is_leader() or (self._lease and self._lease.holder != self.identity):
                self._leader_until = -math.inf
                return
            until = await self._claim()
        if self.is_leader():  # leadership that lapsed or was released meanwhile does not come back
            self._leader_until = until

    async def _claim(self) -> float:
        """Write ourselves in, if nobody has written since we last looked. Returns until when we may lead."""
        sent, now = time.monotonic(), micro_time(time.time())
        spec = dict(self._lease.spec) if self._lease else {}
        if spec.get("holderIdentity") != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._lease else 0
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        await self._write(spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._duration)})
        return sent + self._renew_deadline

    async def _read(self) -> None:
        try:
            await self._exchange("GET", self._name)
        except ApiError as error:
            if error.status != 404:
                raise
            if self._lease:  # whoever held a deleted Lease may have renewed it since we looked, and leads on
                self._start_waiting(self._lease)
            self._lease = None

    async def _write(self, spec: dict[str, Any]) -> None:
        if self._lease:
            await self._exchange("PUT", self._name, _Lease(self._lease.metadata, spec))
        else:
            await self._exchange("POST", "", _Lease({"name": self._name}, spec))

    async def _exchange(self, method: str, name: str, body: _Lease | None = None) -> None:
        path = LEASES.path(self._namespace, name)
        reply = await self._client.request(method, path, body, timeout=self._renew_deadline / 3, guarded=False)
        lease = msgspec.json.decode(reply, type=_Lease)
        if not self._lease or lease.spec != self._lease.spec:
            self._start_waiting(lease)
        self._lease = lease

    def _start_waiting(self, lease: _Lease) -> None:
        free = lease.holder in ("", self.identity)
        duration = lease.spec.get("leaseDurationSeconds") or self._duration
        self._taken_until = -math.inf if free else time.monotonic() + duration

    def _note(self, error: Exception) -> float:
        """Record a failure, and say how long to wait. Losing a race is no failure."""
        if not _is_conflict(error):
            # A refused first try is for whoever waits for it to report.
            if self.tried.is_set() and str(error) != self._logged:
                self._logged, verb = str(error), "renew" if self.is_leader() else "contend for"
                log.warning("Cannot %s the Lease %s/%s: %s", verb, self._namespace, self._name, error)
            self.error = error
        return max(self._poll, error.retry_after or 0) if isinstance(error, ApiError) else self._poll


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status == 409
