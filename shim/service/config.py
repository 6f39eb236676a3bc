"""The queue configuration, from a file or from the ConfigMaps, followed live. A bad or missing one changes nothing."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from shim.framework.node_attributes import NodeIndex
from shim.framework.unmatched import unmatched
from shim.kube.client import Client
from shim.kube.informer import Informer
from shim.kube.watching import metadata
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.resources import CONFIG_MAPS
from shim.queues.configmaps import Settings
from shim.queues.tree import QueueConfig
from shim.queues.unproven import unproven_names
from shim.runtime.startup_queues import InForce, first_of_many, read_configuration
from shim.service import informers
from shim.service.handle import Handle
from shim.service.last_good import LastGood
from shim.service.options import Options
from shim.service.status.events import NORMAL, WARNING, Subject

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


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
        self._believes_users = options.trust_user_info
        self._last_good = LastGood(client, options.namespace, options.scheduler_names[0])
        self._in_doubt = True
        """No queues are in force yet, or only a protective reading, which is not worth keeping."""
        self._source: object = None
        self._complaint: tuple[str, str] | None = None
        """The reason and note of the event that says what is wrong with the latest configuration."""
        self._index = NodeIndex()
        self._compared: QueueConfig | None = None
        self._unmatched: set[str] = set()
        """What has been said of those queues. A pool that comes and goes is named once."""

    async def start(self, tasks: asyncio.TaskGroup) -> QueueConfig:
        """The queues under which the running pods were bound. `catch_up` then applies what was edited since.

        With no last good queues to fall back on, a fault is fatal, and a slip is read protectively.
        """
        await informers.start(tasks, self.informers, first_contact=True)
        self._source, last = self._fingerprint(), await self._last_good.read()
        self._found = found = self._load(None, last)
        self.settings = found.settings
        self._believes_users |= found.settings.bypass_auth
        self._in_doubt, self._complaint = bool(found.queue_slips), self._doubt_of_users(found.queues)
        for finding in (*found.slips, *found.warnings, *(self._complaint or ())[1:]):
            log.warning("%s", finding)
        if found.refusal:
            self._complaint = "QueuesRefused", f"the old queues stay in force: {found.refusal}"
            log.warning("%s", self._complaint[1])
        elif found.slips:
            effect = "nobody is evicted" if found.queue_slips else "the setting lets the least through"
            self._complaint = "QueuesInDoubt", f"{effect} until this is mended: {first_of_many(found.slips)}"
        return last or found.queues

    def catch_up(self, handle: Handle) -> None:
        """Once all pods are known, because an edit keeps only what they need."""
        handle.metrics.config_valid.set_function(lambda: not (self._complaint or self._last_good.problem))
        handle.informers.configure(self._found.queues)

    async def follow(self, handle: Handle) -> None:
        led = False
        while True:
            # A standby writes no events, and after an upgrade each replica starts as one.
            led, before = handle.writer.client.guard(), led
            if led and not before and self._complaint:
                self._announce(handle, WARNING, *self._complaint)
            if led:
                self._compare_with_nodes(handle)
            if led and not self._in_doubt:
                await self._save(handle)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._edited.wait(), _POLL_SECONDS)
            self._edited.clear()
            if (source := self._fingerprint()) != self._source:
                self._source = source
                await self._reload(handle)

    def _compare_with_nodes(self, handle: Handle) -> None:
        state = handle.informers.snapshot()
        if state.quotas.config != self._compared:
            self._compared, self._unmatched = state.quotas.config, set()
        elif state.nodes.layout == self._index.layout:
            return
        for warning in unmatched(self._index, state):
            if warning not in self._unmatched:
                self._unmatched.add(warning)
                self._announce(handle, WARNING, "QueuesWarning", warning)

    async def _save(self, handle: Handle) -> None:
        before = self._last_good.problem
        await self._last_good.keep(handle.informers.snapshot().quotas.config)
        if self._last_good.problem and not before:
            self._announce(handle, WARNING, "QueuesWarning", self._last_good.problem)

    async def _reload(self, handle: Handle) -> None:
        current = handle.informers.snapshot().quotas.config
        try:
            found = await asyncio.to_thread(self._load, self.settings, current)
            found.refuse_as_edit()
        except UserError as error:
            self._refuse(handle, f"the old queues stay in force: {error}")
            return
        mended = self._complaint is not None and not found.slips
        self.settings, self._complaint = found.settings, None
        if not self.settings.hot_refresh:
            log.info("The queues are not reloaded, because service.enableConfigHotRefresh is false")
        elif mended or found.queues != current:
            handle.informers.configure(found.queues)
            self._in_doubt = False
            self._announce(handle, NORMAL, "QueuesLoaded", f"{len(found.queues.queues)} queues are in force")
        if found.slips:
            self._refuse(handle, f"the setting keeps its old value: {first_of_many(found.slips)}")
        elif doubt := self._doubt_of_users(handle.informers.snapshot().quotas.config):
            self._complaint = doubt
            self._announce(handle, WARNING, *doubt)
        for warning in found.warnings:
            self._announce(handle, WARNING, "QueuesWarning", warning)

    def _doubt_of_users(self, queues: QueueConfig) -> tuple[str, str] | None:
        note = "" if self._believes_users else unproven_names(queues)
        return ("QueuesInDoubt", note) if note else None

    def _refuse(self, handle: Handle, note: str) -> None:
        self._complaint = "QueuesRefused", note
        self._announce(handle, WARNING, *self._complaint)

    def _load(self, settings: Settings | None, queues: QueueConfig | None) -> InForce:
        maps = [each.body if each else None for each in self._maps.values()]
        return read_configuration(
            maps,
            self._options.queue_file,
            self._options.scheduler_names,
            last_settings=settings,
            last_queues=queues,
            last_unreadable=self._last_good.unreadable and self._in_doubt,
        )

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

    def _announce(self, handle: Handle, kind: str, reason: str, note: str) -> None:
        log.log(logging.WARNING if kind == WARNING else logging.INFO, "%s", note)
        options, present = self._options, [each for each in self._maps.values() if each]
        if present and not options.queue_file:
            subject = Subject("v1", "ConfigMap", present[-1].name, present[-1].uid, options.namespace)
        elif options.own_pod:
            subject = Subject("v1", "Pod", options.own_pod, namespace=options.namespace)
        else:
            subject = Subject("v1", "Namespace", options.namespace, namespace=options.namespace)
        handle.recorder.record(subject, kind, reason, "Configuring", note)
