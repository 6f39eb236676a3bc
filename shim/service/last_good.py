"""Reads and writes the last good queues. Scheduling goes on whatever becomes of their ConfigMap."""

import asyncio
import logging
import time

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError, NotLeaderError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.model.errors import UserError
from shim.model.resources import CONFIG_MAPS
from shim.queues import last_good
from shim.queues.tree import QueueConfig

log = logging.getLogger(__name__)

_APPLY = "application/apply-patch+yaml"
_RETRY_SECONDS, _REFRESH_SECONDS = 10, 300


class LastGood:
    def __init__(self, client: Client, namespace: str, scheduler_name: str) -> None:
        self._client = client
        self._metadata = {"namespace": namespace, "name": last_good.last_good_name(scheduler_name)}
        self._path = CONFIG_MAPS.path(namespace, self._metadata["name"])
        self._tried: QueueConfig | None = None
        self._due = 0.0
        self.problem = ""
        """Why the latest write failed."""
        self.unreadable = False
        """What was found at start is damaged, or of another version."""

    async def read(self) -> QueueConfig | None:
        backoff = Backoff()
        while True:
            try:
                return last_good.decode(msgspec.json.decode(await self._client.get(self._path)))
            except FAILURES as error:
                if not is_transient(error):
                    if not (isinstance(error, ApiError) and error.status == 404):
                        log.info("Starting without the last good queues: %s", error)
                    return None
                await backoff.sleep(error)
            except UserError as error:
                log.warning("Starting without the last good queues: %s", error)
                self.unreadable = True
                return None

    async def keep(self, config: QueueConfig) -> None:
        """Writes what has changed, and now and then what has not, in case somebody has emptied the ConfigMap."""
        if config is self._tried and time.monotonic() < self._due:
            return
        content = await asyncio.to_thread(last_good.encode, config)
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": self._metadata, **content}
        params = {"fieldManager": "shim-scheduler", "force": "true"}
        try:
            await self._client.request("PATCH", self._path, body, params=params, content_type=_APPLY, timeout=5)
            self.problem = ""
        except NotLeaderError:
            return
        except FAILURES as error:
            self.problem = f"the queues cannot be saved, so a restart would lose them if they went missing: {error}"
        self._tried, self._due = config, time.monotonic() + (_RETRY_SECONDS if self.problem else _REFRESH_SECONDS)
