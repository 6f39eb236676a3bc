"""Reads and writes the last good queues. Scheduling goes on whatever becomes of their ConfigMap."""

import asyncio
import logging
import time

from shim.kube.client import Client
from shim.kube.errors import NotLeaderError
from shim.kube.retry import FAILURES
from shim.model.errors import UserError
from shim.queues import last_good
from shim.queues.tree import QueueConfig
from shim.service.kept_config_map import KeptConfigMap

log = logging.getLogger(__name__)

_RETRY_SECONDS, _REFRESH_SECONDS = 10, 300


class LastGood:
    def __init__(self, client: Client, namespace: str, scheduler_name: str) -> None:
        name = last_good.last_good_name(scheduler_name)
        self._config_map = KeptConfigMap(client, namespace, name, "the last good queues")
        self._tried: QueueConfig | None = None
        self._due = 0.0
        self.problem = ""
        """Why the latest write failed."""
        self.unreadable = False
        """What was found at start is damaged, or of another version."""

    async def read(self) -> QueueConfig | None:
        try:
            return last_good.decode(await self._config_map.read())
        except UserError as error:
            log.warning("Starting without the last good queues: %s", error)
            self.unreadable = True
            return None

    async def keep(self, config: QueueConfig) -> None:
        """Writes what has changed, and now and then what has not, in case somebody has emptied the ConfigMap."""
        if config is self._tried and time.monotonic() < self._due:
            return
        content = await asyncio.to_thread(last_good.encode, config)
        try:
            await self._config_map.write(content)
            self.problem = ""
        except NotLeaderError:
            return
        except FAILURES as error:
            self.problem = f"the queues cannot be saved, so a restart would lose them if they went missing: {error}"
        self._tried, self._due = config, time.monotonic() + (_RETRY_SECONDS if self.problem else _REFRESH_SECONDS)
