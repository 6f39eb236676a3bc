"""Find the credentials as kubectl does, and keep them fresh for as long as the process runs."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from shim.kube.connection import Access, choose_proxy, tls_context
from shim.kube.errors import UnreachableError, one_line
from shim.kube.kubeconfig import Kubeconfig
from shim.model.errors import UserError

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60.0
RETRY_SECONDS = 5.0


class Credentials:
    """Keeps an `Access` current. Renewal may run an exec plugin, so it runs in a thread that all requests share."""

    def __init__(self, read: Callable[[], Access]) -> None:
        self._read = read
        self._reading: asyncio.Task[None] | None = None
        self._failure = ""
        self._adopt(read())
        self.server = self._access.server
        self.namespace = self._access.namespace

    def unexpired(self) -> Access | None:
        """A credential that is merely old is renewed in the background."""
        now = time.time()
        if now >= self._renew_at:
            self._start_reading()
        return None if self._access.expired(now) else self._access

    async def current(self) -> Access:
        """Waits only if the credential has expired."""
        return self.unexpired() or await self._await_reading()

    async def replace(self, refused: Access) -> Access:
        """Read again after a 401, unless another request has already renewed them."""
        if refused is not self._access:
            return self._access
        self._start_reading()
        return await self._await_reading()

    def _start_reading(self) -> None:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._reread())

    async def _await_reading(self) -> Access:
        if self._reading:
            await asyncio.shield(self._reading)
        if self._failure:
            raise UnreachableError(f"cannot renew the credentials for {self.server}: {self._failure}")
        return self._access

    async def _reread(self) -> None:
        try:
            access = await asyncio.to_thread(self._read)
            if access.server != self.server:  # never send one cluster's token to another
                raise UserError(f"they are now for {access.server}; restart to change cluster")
        except UserError as error:
            if str(error) != self._failure:
                log.warning("Cannot renew the credentials: %s", error)
            self._failure, self._renew_at = str(error), time.time() + RETRY_SECONDS
        else:
            self._adopt(access)

    def _adopt(self, access: Access) -> None:
        now = time.time()
        self._access, self._failure = access, ""
        if access.expires is None:
            self._renew_at = now + REREAD_SECONDS
        else:
            # A plugin may return the same token until it expires, so wait half the remaining time between runs.
            self._renew_at = access.expires - min(REREAD_SECONDS, (access.expires - now) / 2)


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Credentials:
    return Credentials(find_credentials(kubeconfig, context))


def find_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Callable[[], Access]:
    """Return a reader of the given file, else $KUBECONFIG, else ~/.kube/config, else the service account."""
    if kubeconfig:
        return Kubeconfig([kubeconfig.expanduser()], context).read
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    # os.path, unlike pathlib, tolerates a container that has no home or may not look into it.
    paths = [os.path.expanduser(name) for name in listed.split(os.pathsep) if name]  # noqa: PTH111
    if found := [Path(path) for path in paths if os.path.exists(path)]:  # noqa: PTH110
        return Kubeconfig(found, context).read
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return _read_service_account
    raise UserError(one_line(f"no kubeconfig at {listed}, and not inside a cluster: name one with --kubeconfig"))


def _read_service_account() -> Access:
    from kubernetes.config import ConfigException
    from kubernetes.config.incluster_config import InClusterConfigLoader

    settings, authority = SimpleNamespace(api_key={}), SERVICE_ACCOUNT / "ca.crt"
    loader: Any = InClusterConfigLoader  # untyped
    try:
        loader(SERVICE_ACCOUNT / "token", authority, try_refresh_token=False).load_and_set(settings)
        return Access(
            server=settings.host,
            namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
            tls=tls_context(authority.read_bytes()),
            headers=(("Authorization", settings.api_key["BearerToken"].strip()),),
            proxy=choose_proxy(settings.host),
        )
    except (ConfigException, OSError) as error:
        raise UserError(f"no kubeconfig, and no usable service account in {SERVICE_ACCOUNT}: {error}") from error
