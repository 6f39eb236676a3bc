"""A ConfigMap in which the leader keeps what does not derive from the pods. Scheduling goes on without it."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.model.resources import CONFIG_MAPS

log = logging.getLogger(__name__)

_APPLY = "application/apply-patch+yaml"


class KeptConfigMap:
    def __init__(self, client: Client, namespace: str, name: str, contents: str) -> None:
        self._client, self._contents = client, contents
        self._metadata = {"namespace": namespace, "name": name}
        self._path = CONFIG_MAPS.path(namespace, name)

    async def read(self) -> dict[str, Any] | None:
        backoff = Backoff()
        while True:
            try:
                return msgspec.json.decode(await self._client.get(self._path), type=dict[str, Any])
            except FAILURES as error:
                if not is_transient(error):
                    if not (isinstance(error, ApiError) and error.status == 404):
                        log.info("Starting without %s: %s", self._contents, error)
                    return None
                await backoff.sleep(error)

    async def write(self, sections: Mapping[str, Any]) -> None:
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": self._metadata, **sections}
        params = {"fieldManager": "shim-scheduler", "force": "true"}
        await self._client.request("PATCH", self._path, body, params=params, content_type=_APPLY, timeout=5)
