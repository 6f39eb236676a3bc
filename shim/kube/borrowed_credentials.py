"""Credentials for a client on another event loop than the one that renews them."""

import asyncio
import time
from concurrent.futures import Future

from shim.kube.connection import Access
from shim.kube.credentials import Credentials


class BorrowedCredentials(Credentials):
    """Made on the owner's loop. A request waits for that loop only if the credential has expired or was refused."""

    def __init__(self, owner: Credentials) -> None:
        self._owner, self._owners_loop = owner, asyncio.get_running_loop()
        self._renewal: Future[Access] | None = None
        self.server, self.namespace = owner.server, owner.namespace

    def unexpired(self) -> Access | None:
        self._renew()
        return None if (access := self._owner._access).expired(time.time()) else access

    async def current(self) -> Access:
        return self.unexpired() or await asyncio.shield(asyncio.wrap_future(self._renew()))  # others wait for it too

    async def replace(self, refused: Access) -> Access:
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._owner.replace(refused), self._owners_loop)
        )

    def _renew(self) -> Future[Access]:
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.run_coroutine_threadsafe(self._owner.current(), self._owners_loop)
        return self._renewal
