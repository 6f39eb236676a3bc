"""The few objects that the webhook follows: namespaces, its ConfigMaps, its Secret and its own configurations.

They come through the project's informers and not kopf's, which report no deletions after a relist.
"""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from shim.kube.client import Client
from shim.kube.informer import Informer
from shim.model.change import Change
from shim.model.resources import CONFIG_MAPS, NAMESPACES, Resource
from shim.queues.configmaps import merge_config_maps
from shim.webhook.options import Options
from shim.webhook.policy import Object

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
        self.trust_changed = asyncio.Event()
        """Set when the Secret or a webhook configuration changes."""
        # One watch for each name, so that RBAC can grant just those names.
        named = [(CONFIG_MAPS, name) for name in options.config_maps]
        named += [(resource, options.name) for resource in (SECRETS, *WEBHOOK_CONFIGURATIONS)]
        resources = [
            replace(resource, namespace=options.namespace, field_selector=f"metadata.name={name}")
            for resource, name in named
        ]
        self.informers = [Informer(client, resource, _decode, self._apply) for resource in (NAMESPACES, *resources)]

    def own(self, resource: Resource) -> Object | None:
        return self._objects.get((resource.key, self._options.name))

    def config_maps(self) -> dict[str, Object | None]:
        return {name: self._objects.get((CONFIG_MAPS.key, name)) for name in self._options.config_maps}

    async def namespace_annotations(self, name: str) -> Mapping[str, str]:
        """A pod can arrive before the watch has shown its namespace, as when one `kubectl apply` makes both."""
        key = (NAMESPACES.key, name)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(NAMESPACE_PATIENCE):
                while key not in self._objects:
                    await self._namespace_came.wait()
        return self._objects.get(key, {}).get("metadata", {}).get("annotations") or {}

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
        else:
            self.trust_changed.set()

    def _read_settings(self) -> None:
        # Without the queues, so that a broken archive of them cannot undo the settings of who is routed and trusted.
        # Until every map has been listed, the settings so far are only defaults, and no last good ones.
        listed = all(each.synced.is_set() for each in self.informers if each.resource.key == CONFIG_MAPS.key)
        last_good = self.settings if listed else None
        self.settings = merge_config_maps(*self.config_maps().values(), with_queues=False, last_good=last_good)
        for finding in (*self.settings.slips.values(), *self.settings.warnings):
            log.warning("%s", finding)
