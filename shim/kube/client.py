"""HTTP to the API server. Every bind passes through here, so the work for each request is kept small."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Self, TypeVar
from urllib.parse import urlencode

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from shim.kube.connection import Access
from shim.kube.connector import Connector
from shim.kube.credentials import Credentials
from shim.kube.errors import ApiError, UnreachableError, one_line
from shim.kube.pool_size import PoolSize
from shim.kube.write_connection import Reply
from shim.kube.write_pool import Template, WritePool

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

USER_AGENT = "shim-scheduler"  # also the field manager that the API server records
CONNECT_SECONDS = 10.0

T = TypeVar("T")
Params = Mapping[str, str | int]
_TRANSPORT_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)  # TimeoutError is an OSError


def metadata_only(media_type: str) -> str:
    """An `Accept` header that spares the API server encoding the whole object. Refusals come in the plain type."""
    return f"{media_type};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{media_type}"


class Client:
    """An async context manager. Guarded writes, which only the leader may send, share a connection pool.

    Reads and Lease renewals use other pools, so that they never wait behind the handshakes of binds.
    """

    def __init__(self, credentials: Credentials, read_only: bool = False) -> None:
        self.credentials = credentials
        self.read_only = read_only
        self.guard: Callable[[], bool] = lambda: True
        """Called just before a guarded write is sent. If it returns False, the write raises NotLeaderError."""
        self._server = credentials.server
        self._access: Access | None = None
        self._templates: dict[tuple[str, str], Template] = {}
        """By content type, and the type that is accepted."""

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
        self._reads = aiohttp.ClientSession(
            connector=Connector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout
        )
        self._guarded = WritePool(timeout, lambda: self.guard())
        self._unguarded = WritePool(timeout, lambda: True)
        self._read_pool_size, self._clock = PoolSize(), asyncio.get_running_loop().time
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reads.close()
        await self._guarded.close()
        await self._unguarded.close()

    async def get(self, path: str, params: Params | None = None) -> bytes:
        return await self.request("GET", path, params=params)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 30,
        guarded: bool = True,
    ) -> bytes:
        """Send a request and return the reply's body. A write is sent once, or twice if the first got a 401."""
        reads = method == "GET"
        if self.read_only and not reads:
            raise RuntimeError(f"this client is read-only, so {method} {path} was not sent")
        data = b"" if body is None else body if isinstance(body, bytes) else msgspec.json.encode(body)
        pool = self._guarded if guarded else self._unguarded
        target, deadline, renewed = _target(path, params), self._clock() + timeout, False
        try:
            access = self.credentials.unexpired() or await _by(deadline, self.credentials.current())
            while True:
                if reads:
                    reply = await _by(deadline, self._read(access, target, accept))
                else:
                    template = self._template(access, content_type, accept)
                    reply = await pool.send(template, method, target, data, deadline)
                if reply.status < 300:
                    return reply.body
                access = await _by(deadline, self._renew_or_raise(method, path, reply, access, renewed))
                renewed = True
        except _TRANSPORT_ERRORS as error:
            raise self._unreachable(method, path, error, timeout) from error

    @contextlib.asynccontextmanager
    async def stream(self, path: str, params: Params, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open a watch and give its chunks. It fails once nothing has come for `silence` seconds."""
        open_timeout = min(silence, CONNECT_SECONDS)
        try:
            async with asyncio.timeout(open_timeout):
                access, renewed = await self.credentials.current(), False
                while (response := await self._open(access, _target(path, params), {})).status >= 300:
                    reply = await _whole(response)
                    access, renewed = await self._renew_or_raise("GET", path, reply, access, renewed), True
        except _TRANSPORT_ERRORS as error:
            raise self._unreachable("watch", path, error, open_timeout) from error

        async def read() -> bytes:
            try:
                async with asyncio.timeout(silence):
                    return await response.content.readany()
            except _TRANSPORT_ERRORS as error:
                raise self._unreachable("watch", path, error, silence) from error

        async def chunks() -> AsyncIterator[bytes]:
            while chunk := await read():
                yield chunk

        with contextlib.closing(response):
            yield chunks()

    async def _read(self, access: Access, target: str, accept: str) -> Reply:
        connection = "keep-alive" if self._read_pool_size.begin() else "close"
        try:
            headers = {"Accept": accept, "Accept-Encoding": "gzip", "Connection": connection}
            return await _whole(await self._open(access, target, headers))
        finally:
            self._read_pool_size.end()

    async def _open(self, access: Access, target: str, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        return await self._reads.get(
            URL(self._server + target, encoded=True),
            headers=_headers(access, headers),
            ssl=access.tls,
            server_hostname=access.server_name,
            proxy=access.proxy,
            allow_redirects=False,
        )

    def _template(self, access: Access, content_type: str, accept: str) -> Template:
        if access is not self._access:
            self._access, self._templates = access, {}
        if (form := (content_type, accept)) not in self._templates:
            request = aiohttp.ClientRequest(
                "POST",
                URL(self._server, encoded=True),
                headers=_headers(access, {"Content-Type": content_type, "Accept": accept}),
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=URL(access.proxy) if access.proxy else None,
                loop=asyncio.get_running_loop(),
            )
            self._templates[form] = Template(request)
        return self._templates[form]

    async def _renew_or_raise(self, method: str, path: str, refusal: Reply, access: Access, renewed: bool) -> Access:
        if refusal.status == 401 and not renewed:
            return await self.credentials.replace(access)
        request = f"{method} {self._server}{path}"
        raise ApiError.from_reply(request, refusal.status, refusal.reason, refusal.body, refusal.retry_after)

    def _unreachable(self, verb: str, path: str, error: Exception, timeout: float) -> UnreachableError:
        return UnreachableError(one_line(f"cannot reach {self._server}: {_cause(error, timeout)} ({verb} {path})"))


def _target(path: str, params: Params | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _headers(access: Access, more: Mapping[str, str]) -> CIMultiDict[str]:
    ours = {"User-Agent": USER_AGENT, "Accept": JSON, "Accept-Encoding": "identity", **more}
    return CIMultiDict([*ours.items(), *access.headers])


async def _whole(response: aiohttp.ClientResponse) -> Reply:
    return Reply(response.status, await response.read(), response.reason or "", response.headers.get("Retry-After"))


async def _by(deadline: float, work: Awaitable[T]) -> T:
    async with asyncio.timeout_at(deadline):
        return await work


def _cause(error: Exception, timeout: float) -> str:
    match error:
        case aiohttp.ConnectionTimeoutError():
            return f"no connection after {CONNECT_SECONDS:g} s"
        case TimeoutError():
            return f"no answer in {timeout:g} s"
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as failure):
            return f"its certificate is not trusted: {failure.verify_message}"
        case aiohttp.ClientHttpProxyError():  # its own text would show the proxy's password
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} does not resolve"
        case aiohttp.ClientSSLError():
            return f"TLS failed: {error.os_error}"
        case aiohttp.ClientConnectorError(errno=int(code)):
            through = (
                f"proxy {error.host}:{error.port}: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            )
            return through + os.strerror(code).lower()
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return "the connection was lost"
    return str(error) or type(error).__name__
