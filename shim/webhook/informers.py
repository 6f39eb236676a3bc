"""The few objects that the webhook follows: namespaces, the ConfigMaps, its Secret and its own configurations.

They come through the project's informers and not kopf's, which report no deletions after a relist.
"""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace

import msgspec

from shim.kube.client import Client
from shim.kube.informer import Informer
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.resources import CONFIG_MAPS, NAMESPACES, Resource
from shim.queues import last_good
from shim.queues.configmaps import merge_config_maps
from shim.queues.tree import DEFAULT_CONFIG, QueueConfig
from shim.runtime.startup_queues import read_configuration
from shim.webhook.kinds import Object
from shim.webhook.options import Options

log = logging.getLogger(__name__)

SECRETS = Resource("Secret", "v1", "secrets", True)
WEBHOOK_CONFIGURATIONS = tuple(
    Resource(kind, "admissionregistration.k8s.io/v1", kind.lower() + "s", False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
NAMESPACE_PATIENCE = 2.0


@dataclass(frozen=True, slots=True)
class _Seen:
    key: str
    uid: str
    body: Object


def _decode(raw: msgspec.Raw) -> _Seen:
    body = msgspec.json.decode(raw)
    metadata = body["metadata"]
    metadata.pop("managedFields", None)
    key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    return _Seen(key, metadata["uid"], body)


class View:
    def __init__(self, client: Client, options: Options) -> None:
        self._options = options
        self._objects: dict[tuple[str, str], Object] = {}
        self._namespace_came = asyncio.Event()
        self.settings = merge_config_maps()
        self.queues = DEFAULT_CONFIG
        self._maps_changed = asyncio.Event()
        self._last_good = last_good.last_good_name(options.scheduler_names[0])
        self.trust_changed = asyncio.Event()
        """Set when the Secret or a webhook configuration changes."""
        # One watch for each name, so that RBAC can grant just those names.
        named = [(CONFIG_MAPS, name) for name in (self._last_good, *options.config_maps)]
        named += [(resource, options.name) for resource in (SECRETS, *WEBHOOK_CONFIGURATIONS)]
        resources = [
            replace(resource, namespace=options.namespace, field_selector=f"metadata.name={name}")
            for resource, name in named
        ]
        self.optional, *self.informers = [
            Informer(client, resource, _decode, self._apply) for resource in (*resources, NAMESPACES)
        ]
        """The webhook can work without the first, of the last good queues."""

    def own(self, resource: Resource) -> Object | None:
        return self._objects.get((resource.key, self._options.name))

    def config_maps(self) -> dict[str, Object | None]:
        return {name: self._objects.get((CONFIG_MAPS.key, name)) for name in self._options.config_maps}

    async def namespace(self, name: str) -> Object:
        """Its metadata. A pod can arrive before the watch has shown its namespace, as when one command makes both."""
        key = (NAMESPACES.key, name)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(NAMESPACE_PATIENCE):
                while key not in self._objects:
                    await self._namespace_came.wait()
        return self._objects.get(key, {}).get("metadata") or {}

    async def follow_queues(self) -> None:
        while True:
            await self._maps_changed.wait()
            await self.read_queues()

    async def read_queues(self) -> None:
        """In a thread: a large file takes seconds."""
        self._maps_changed.clear()
        saved = self._objects.get((CONFIG_MAPS.key, self._last_good))
        self.queues = await asyncio.to_thread(self._in_force, list(self.config_maps().values()), saved)

    def _in_force(self, maps: list[Object | None], saved: Object | None) -> QueueConfig:
        """As the scheduler reads them. Only the copy that it saves knows the queues that drain."""
        last = self.queues
        with contextlib.suppress(UserError):
            last = last_good.decode(saved) or last
        with contextlib.suppress(UserError):
            written = read_configuration(maps, None, self._options.scheduler_names, last_queues=last).queues
            return last if written == last else written
        return last

    def _apply(self, changes: list[Change]) -> None:
        for change in changes:
            key = (change.kind, change.key.rpartition("/")[2])
            if seen := change.value_as(_Seen):
                self._objects[key] = seen.body
            else:
                self._objects.pop(key, None)
        if changes[0].kind == NAMESPACES.key:
            self._namespace_came.set()
            self._namespace_came.clear()
        elif changes[0].kind == CONFIG_MAPS.key:
            self._read_settings()
            self._maps_changed.set()
        else:
            self.trust_changed.set()

    def _read_settings(self) -> None:
        # Without the queues, so that a broken archive of them cannot undo the settings of who is routed and trusted.
        # Until every map has been listed, the settings so far are only defaults, and no last good ones.
        listed = all(each.synced.is_set() for each in self.informers if each.resource.key == CONFIG_MAPS.key)
        before = self.settings if listed else None
        self.settings = merge_config_maps(*self.config_maps().values(), with_queues=False, last_good=before)
        for finding in (*self.settings.slips.values(), *self.settings.warnings):
            log.warning("%s", finding)
