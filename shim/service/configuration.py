"""The queue configuration, from a file or from the ConfigMaps, followed live. A bad edit leaves the old one running."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.informer import Informer
from shim.kube.resources import CONFIG_MAPS
from shim.kube.watching import metadata
from shim.model.change import Change
from shim.model.errors import UserError
from shim.queues.configmaps import Settings
from shim.queues.tree import QueueConfig
from shim.runtime.configuration import read_configuration
from shim.service import feed
from shim.service.events import NORMAL, WARNING, Subject
from shim.service.office import Office
from shim.service.options import Options

log = logging.getLogger(__name__)

_FILE_POLL_SECONDS = 1.0


class _ConfigMap(msgspec.Struct, frozen=True):
    key: str
    """NAMESPACE/NAME, by which the informer knows a deletion."""
    uid: str
    name: str
    body: dict[str, Any]


def _decode(raw: msgspec.Raw) -> _ConfigMap:
    known = metadata(raw)
    return _ConfigMap(known.key, known.uid, known.name, msgspec.json.decode(raw))


class Configuration:
    """With a queue file, the ConfigMaps still give the other settings."""

    def __init__(self, client: Client, options: Options) -> None:
        self._options = options
        keys = (f"{options.namespace}/{name}" for name in options.config_maps)
        self._maps: dict[str, _ConfigMap | None] = dict.fromkeys(keys)
        self._edited = asyncio.Event()
        scoped = CONFIG_MAPS.within(options.namespace)
        self.informers = [
            Informer(client, replace(scoped, field_selector=f"metadata.name={name}"), _decode, self._receive)
            for name in options.config_maps
        ]
        self.settings = Settings.model_validate({})
        self._source: object = None
        self._refused = False

    async def start(self, tasks: asyncio.TaskGroup) -> QueueConfig:
        """There is no old configuration to fall back on yet, so a bad one is fatal."""
        if self._options.queue_file:
            self._load()  # before the network, so that a broken file is named at once
        await feed.start(tasks, self.informers, first_contact=True)
        self._source = self._fingerprint()
        config, warnings = self._load()
        for warning in warnings:
            log.warning("%s", warning)
        return config

    async def follow(self, office: Office) -> None:
        office.metrics.config_valid.set(1)
        while True:
            await (asyncio.sleep(_FILE_POLL_SECONDS) if self._options.queue_file else self._edited.wait())
            self._edited.clear()
            if (source := self._fingerprint()) != self._source:
                self._source = source
                await self._reload(office)

    async def _reload(self, office: Office) -> None:
        try:
            config, warnings = await asyncio.to_thread(self._load)
            if self._options.queue_file and warnings and not config.custom:  # as while an editor saves it
                raise UserError(f"{self._options.queue_file} is empty")
        except UserError as error:
            self._refused = True
            office.metrics.config_valid.set(0)
            self._announce(office, WARNING, "QueuesRefused", f"the old queues stay in force: {error}")
            return
        mended, self._refused = self._refused, False
        office.metrics.config_valid.set(1)
        if not self.settings.hot_refresh:
            log.info("The queues are not reloaded, because service.enableConfigHotRefresh is false")
        elif mended or config.text != office.feed.snapshot().accounts.config.text:
            office.feed.configure(config)
            self._announce(office, NORMAL, "QueuesLoaded", f"{len(config.queues)} queues are in force")
        for warning in warnings:
            self._announce(office, WARNING, "QueuesWarning", warning)

    def _load(self) -> tuple[QueueConfig, list[str]]:
        maps = [each.body if each else None for each in self._maps.values()]
        found = read_configuration(maps, self._options.queue_file, self._options.scheduler_names)
        self.settings = found.settings
        return found.queues, list(found.warnings)

    def _fingerprint(self) -> object:
        data = [(each.body.get("data"), each.body.get("binaryData")) for each in self._maps.values() if each]
        try:
            status = self._options.queue_file.stat() if self._options.queue_file else None
        except OSError:
            status = None
        return data, status and (status.st_ino, status.st_mtime_ns, status.st_size)

    def _receive(self, changes: list[Change]) -> None:
        for change in changes:
            self._maps[change.key] = change.value_as(_ConfigMap)
        self._edited.set()

    def _announce(self, office: Office, kind: str, reason: str, note: str) -> None:
        log.log(logging.WARNING if kind == WARNING else logging.INFO, "%s", note)
        options, present = self._options, [each for each in self._maps.values() if each]
        if present and not options.queue_file:
            subject = Subject("v1", "ConfigMap", present[-1].name, present[-1].uid, options.namespace)
        elif options.own_pod:
            subject = Subject("v1", "Pod", options.own_pod, namespace=options.namespace)
        else:
            subject = Subject("v1", "Namespace", options.namespace, namespace=options.namespace)
        office.recorder.record(subject, kind, reason, "Configuring", note)
