"""Keeps the API server trusting every replica, without cert-manager.

The authority lives in a Secret. Every write carries the version that it read, so of two replicas that start together
one wins and the other adopts its authority. Whatever undoes the trust (an upgrade, a sync tool) is mended at once.
"""

import asyncio
import contextlib
import logging
import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from urllib.parse import urlsplit

from shim.kube.client import STRATEGIC_PATCH, Client
from shim.kube.connection import load_key_pair
from shim.kube.errors import ApiError, UnreachableError
from shim.model.resources import Resource
from shim.webhook.authority import Authority
from shim.webhook.informers import SECRETS, WEBHOOK_CONFIGURATIONS, View
from shim.webhook.kinds import Object
from shim.webhook.options import Options
from shim.webhook.policy import Patch

log = logging.getLogger(__name__)

RECHECK_SECONDS = 3600
RETRY_SECONDS = 2
_BUNDLE, _KEY = "ca.crt", "ca.key"


class _MissingError(Exception):
    """An object that the installation should have made is not there, or not yet."""


class Trust:
    def __init__(self, client: Client, view: View, options: Options) -> None:
        self._client, self._view, self._options = client, view, options
        self._issued: tuple[Authority, set[str]] | None = None
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.problem = "starting"
        self.established = False
        """Stays True: while a later problem lasts, the certificate in use is still the best there is."""

    async def run(self) -> None:
        while True:
            self._view.trust_changed.clear()
            problem = ""
            try:
                await self._mend()
                self.established = True
            except (ApiError, UnreachableError, _MissingError) as error:
                problem = str(error)
                lost_race = isinstance(error, ApiError) and error.status == 409
                if problem != self.problem and not lost_race:
                    log.warning("%s", problem)
            self.problem = problem
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._view.trust_changed.wait(), RETRY_SECONDS if problem else RECHECK_SECONDS)

    async def _mend(self) -> None:
        now, name = datetime.now(UTC), self._options.name
        authority = await self._authority(now)
        found = {resource: obj for resource in WEBHOOK_CONFIGURATIONS if (obj := self._view.own(resource))}
        hosts = {_host(hook["clientConfig"]) for obj in found.values() for hook in obj.get("webhooks") or ()}
        if not hosts:
            raise _MissingError(f"waiting for a webhook configuration named {name}")
        bundle = b64encode(authority.bundle).decode()
        for resource, obj in found.items():
            stale = [hook for hook in obj.get("webhooks") or () if hook["clientConfig"].get("caBundle") != bundle]
            if stale:
                hooks = [{"name": hook["name"], "clientConfig": {"caBundle": bundle}} for hook in stale]
                await self._patch(resource, obj, {"webhooks": hooks})
                log.info("Wrote the authority into %s %s", resource.kind, name)
        # Only now, so that the API server knows a new authority before it meets a certificate of it.
        if self._issued != (authority, hosts):
            load_key_pair(self.tls, authority.issue(sorted(hosts), now))
            self._issued = (authority, hosts)
            log.info("Serving as %s", ", ".join(sorted(hosts)))

    async def _authority(self, now: datetime) -> Authority:
        secret = self._view.own(SECRETS)
        if secret is None:
            raise _MissingError(f"waiting for the Secret {self._options.namespace}/{self._options.name}")
        data = secret.get("data") or {}
        authority = Authority.load(b64decode(data.get(_BUNDLE) or ""), b64decode(data.get(_KEY) or ""))
        if authority is None or authority.is_due(now):
            authority = Authority.create(now, previous=authority)
            texts = {_BUNDLE: authority.bundle, _KEY: authority.key}
            await self._patch(SECRETS, secret, {"data": {key: b64encode(text).decode() for key, text in texts.items()}})
            log.info("Made a new certificate authority")
        return authority

    async def _patch(self, resource: Resource, seen: Object, patch: Patch) -> None:
        patch = patch | {"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"]}}
        path = resource.path(self._options.namespace, self._options.name)
        await self._client.request("PATCH", path, patch, content_type=STRATEGIC_PATCH)


def _host(client_config: Object) -> str:
    """The name under which the API server checks our certificate."""
    if service := client_config.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(client_config["url"]).hostname)
