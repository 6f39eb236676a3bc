"""Keeps the usage history. Every replica counts for itself, from what was saved when it started. The leader saves."""

import asyncio
import logging
import time

from shim.cache import usage_record
from shim.cache.context import Context
from shim.cache.fair_share import advanced
from shim.cache.usage_history import UsageHistory
from shim.kube.client import Client
from shim.kube.errors import NotLeaderError
from shim.kube.retry import FAILURES
from shim.model.errors import UserError
from shim.service.kept_config_map import KeptConfigMap

log = logging.getLogger(__name__)

_CHARGE_SECONDS, _SAVE_SECONDS = 2.0, 60.0
_PAUSE_PER_SECOND = 50
"""Charging takes time for each application. With this pause it stays a small part of the time."""


class UsageKeeper:
    def __init__(self, client: Client, context: Context, namespace: str, scheduler_name: str) -> None:
        self._client, self._context = client, context
        self._config_map = KeptConfigMap(client, namespace, usage_record.usage_name(scheduler_name), "past usage")
        self._saved, self._failing = UsageHistory(), False

    async def restore(self) -> None:
        try:
            self._saved = usage_record.decode(await self._config_map.read())
        except UserError as error:
            log.warning("Starting without past usage: %s", error)
        self._context.set_history(self._saved)
        await self._charge()

    async def run(self) -> None:
        pause, save_at = _CHARGE_SECONDS, time.monotonic() + _SAVE_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            await self._charge()
            pause = max(_CHARGE_SECONDS, min(_PAUSE_PER_SECOND * (time.monotonic() - began), _SAVE_SECONDS))
            if began >= save_at:
                save_at = began + _SAVE_SECONDS
                await self.save()

    async def save(self) -> None:
        history = self._context.snapshot().history
        if history.accounts == self._saved.accounts or not self._client.guard():
            return
        try:
            await self._config_map.write(await asyncio.to_thread(usage_record.encode, history))
            self._saved, self._failing = history, False
        except NotLeaderError:
            pass
        except FAILURES as error:
            if not self._failing:
                log.warning("Usage cannot be saved, so a restart would forget it: %s", error)
            self._failing = True

    async def _charge(self) -> None:
        self._context.set_history(await asyncio.to_thread(advanced, self._context.snapshot(), time.time()))
