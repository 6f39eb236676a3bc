"""Leader election, by client-go's rules.

The replicas of one installation elect on its own Lease. The winner leads once it also has the Lease of each of its
scheduler names, which all installations share.

A Lease does not fence: the API server would accept a deposed leader's binds. So a leader counts itself deposed
`renew_deadline` after it *sent* its last good renewal, and a standby waits `duration` after it *saw* that renewal.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Iterable

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.lease import Contender, Lease
from shim.kube.name_lease import HOME, NameLease
from shim.model.leader_record import RECORD, Record

log = logging.getLogger(__name__)

REFUSALS = (401, 403, 404)

POLL_SECONDS = 0.5
_FAILURES = (ApiError, UnreachableError, msgspec.DecodeError)


class Elector:
    """`identity` must be unique to the process. After `hold` returns, `acquire` may be called again.

    `record` gives the scheduler names, and is published on every Lease.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str,
        duration: float = 15,
        renew_deadline: float = 10,
        retry: float = 2,
        record: Record | None = None,
    ) -> None:
        if not 0 < retry < renew_deadline < duration:
            raise ValueError("a Lease needs 0 < retry < renew_deadline < duration")
        self.identity = identity
        self.error: Exception | None = None
        """The last failure; None while all is well."""
        self.tried = asyncio.Event()
        """Set once the first try at the Lease has ended, whichever way."""
        annotations = {HOME: f"{namespace}/{name}", RECORD: record.encode()} if record else {}
        me = Contender(identity, duration, renew_deadline / 2, annotations)
        self._own = Lease(client, namespace, name, me)
        # In one order for everyone, so that of two who race for the same names, one gets all.
        self._names = [NameLease(client, each, me) for each in sorted(set(record.scheduler_names if record else ()))]
        self._leases = [self._own, *self._names]
        self._renew_deadline = renew_deadline
        self._retry = retry
        self._poll = min(retry, POLL_SECONDS)
        self._logged = ""
        self._leader_until = -math.inf

    def is_leader(self) -> bool:
        return time.monotonic() < self._leader_until

    async def acquire(self) -> None:
        """Return as the leader, however long that takes."""
        while True:
            pause = self._poll
            try:
                await self._contend()
                self.error, self._logged = None, ""
            except _FAILURES as error:
                pause = self._note(error)
                for lease in self._names:  # an outage silences a rival too, and does not show that it has gone
                    lease.restart_wait()
            self.tried.set()
            if self.is_leader():
                return
            await asyncio.sleep(pause)

    async def hold(self) -> None:
        """Keep renewing; return as soon as leadership is lost."""
        pause = max(self._leader_until - self._renew_deadline + self._retry - time.monotonic(), 0)
        while self.is_leader():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._leader_until - time.monotonic()):
                    await asyncio.sleep(pause)
                    try:
                        due = time.monotonic() + self._retry
                        await self._renew()
                        pause, self.error, self._logged = max(due - time.monotonic(), 0), None, ""
                    except _FAILURES as error:
                        pause = self._note(error)

    def step_down(self) -> None:
        self._leader_until = -math.inf

    async def release(self) -> None:
        """Step down, and let a standby in at once. If a write fails, that Lease simply runs out."""
        self.step_down()
        for lease in reversed(self._leases):
            for _ in range(3):  # a renewal that is still in flight can overtake us
                try:
                    await lease.release()
                    break
                except _FAILURES as error:
                    if not _is_conflict(error):
                        self._note(error)
                        break

    async def _contend(self) -> None:
        for lease in self._leases:
            await lease.read()
        if self._is_barred():
            return
        sent = time.monotonic()
        others = [lease for lease in self._leases if lease.holder != self.identity]
        await _together(lease.claim() for lease in self._leases if lease not in others)
        for lease in others:
            await lease.claim()
        if not self._is_barred():
            self._leader_until = sent + self._renew_deadline

    async def _renew(self) -> None:
        sent = time.monotonic()
        await _together(self._renew_one(lease) for lease in self._leases)
        if self.is_leader():  # leadership that lapsed or was released meanwhile does not come back
            self._leader_until = sent + self._renew_deadline

    async def _renew_one(self, lease: Lease) -> None:
        if self.is_leader() and not await self._keep(lease):
            self.step_down()

    async def _keep(self, lease: Lease) -> bool:
        try:
            await lease.claim()
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            await lease.read()  # our own renewal whose reply was lost, an edit, or a new leader
            replaced = lease is self._own and lease.exists and lease.holder != self.identity
            if replaced or lease.is_taken() or not self.is_leader():
                return False
            await lease.claim()
        return not lease.is_taken()

    def _is_barred(self) -> bool:
        return any(lease.is_taken() for lease in self._leases)

    def _note(self, error: Exception) -> float:
        """Record a failure, and say how long to wait. Losing a race is no failure."""
        if not _is_conflict(error):
            # A refused first try is for whoever waits for it to report.
            if not self.tried.is_set():
                self._logged = str(error) if isinstance(error, ApiError) and error.status in REFUSALS else self._logged
            elif str(error) != self._logged:
                self._logged, verb = str(error), "renew" if self.is_leader() else "contend for"
                log.warning("Cannot %s the Lease %s: %s", verb, self._own, error)
            self.error = error
        return max(self._poll, error.retry_after or 0) if isinstance(error, ApiError) else self._poll


async def _together(requests: Iterable[Awaitable[None]]) -> None:
    """One after another, the delays of a slow API server would add up. A failure is raised once all have ended."""
    for outcome in await asyncio.gather(*requests, return_exceptions=True):
        if outcome:
            raise outcome


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status == 409
