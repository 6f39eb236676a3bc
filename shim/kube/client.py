"""HTTP to the API server. Every bind passes through here, so the work for each request is kept small."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self
from urllib.parse import urlencode
from weakref import WeakValueDictionary

import aiohttp
import msgspec
from aiohttp.connector import Connection
from multidict import CIMultiDict
from yarl import URL

from shim.kube.connection import Access, is_loopback
from shim.kube.credentials import Credentials
from shim.kube.errors import ApiError, NotLeaderError, UnreachableError, one_line
from shim.kube.pool_size import PoolSize
from shim.kube.socks import Connector

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

USER_AGENT = "shim-scheduler"  # also the field manager that the API server records
WRITE_CONNECTIONS = 512  # more than the service's slots add up to, so that no namespace waits here for another
CONNECT_SECONDS = 10.0
HANDSHAKES_PER_NAMESPACE = 2

Params = Mapping[str, str | int]
Form = tuple[str, str, str]
"""A request's `_FORM_HEADERS`."""
_FORM_HEADERS = ("Content-Type", "Accept-Encoding", "Connection")
_TRANSPORT_ERRORS = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError


class Client:
    """An async context manager. Guarded writes, which only the leader may send, share a bounded connection pool.

    Reads and Lease renewals use another pool, so that they never wait behind binds.
    """

    def __init__(self, credentials: Credentials, read_only: bool = False) -> None:
        self.credentials = credentials
        self.read_only = read_only
        self.guard: Callable[[], bool] = lambda: True
        """Called just before a guarded write is sent. If it returns False, the write raises NotLeaderError."""
        self._server = credentials.server
        self._read_encoding = "identity" if is_loopback(self._server) else "gzip"
        self._access: Access | None = None
        self._headers: dict[Form, CIMultiDict[str]] = {}

    async def __aenter__(self) -> Self:
        client = self

        class GuardedRequest(aiohttp.ClientRequest):
            async def send(self, conn: Connection) -> aiohttp.ClientResponse:
                if not client.guard():
                    raise NotLeaderError(f"not the leader, so {self.method} {self.url.path} was not sent")
                return await super().send(conn)

        self._guarded = _session(_WriteConnector(), GuardedRequest)
        self._unguarded = _session(Connector(limit=0), aiohttp.ClientRequest)
        self._pools = {self._guarded: PoolSize(), self._unguarded: PoolSize()}
        return self

    async def __aexit__(self, *_: object) -> None:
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
        timeout: float = 30,
        guarded: bool = True,
    ) -> bytes:
        """Send a request and return the reply's body. A write is sent once, or twice if the first got a 401."""
        if method == "GET":
            session, encoding = self._unguarded, self._read_encoding
        elif self.read_only:
            raise RuntimeError(f"this client is read-only, so {method} {path} was not sent")
        else:
            session, encoding = self._guarded if guarded else self._unguarded, "identity"
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        pool = self._pools[session]
        form = content_type, encoding, "keep-alive" if pool.begin() else "close"
        try:
            async with asyncio.timeout(timeout):
                response = await self._open(session, method, path, params, data, form)
                return await response.read()
        except _TRANSPORT_ERRORS as error:
            raise self._unreachable(method, path, error, timeout) from error
        finally:
            pool.end()

    @contextlib.asynccontextmanager
    async def stream(self, path: str, params: Params, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open a watch and give its chunks. It fails once nothing has come for `silence` seconds."""
        open_timeout = min(silence, CONNECT_SECONDS)
        try:
            async with asyncio.timeout(open_timeout):
                response = await self._open(
                    self._unguarded, "GET", path, params, None, (JSON, "identity", "keep-alive")
                )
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

    async def _open(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        params: Params | None,
        data: bytes | None,
        form: Form,
    ) -> aiohttp.ClientResponse:
        url = URL(f"{self._server}{path}?{urlencode(params)}" if params else self._server + path, encoded=True)
        access, renewed = await self.credentials.current(), False
        while True:
            response = await session.request(
                method,
                url,
                data=data,
                headers=self._headers_for(access, form),
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
                middlewares=(_never_resend,) if method in ("PUT", "DELETE") else (),
            )
            if response.status < 300:
                return response
            body, retry_after = await response.read(), response.headers.get("Retry-After")
            if response.status != 401 or renewed:
                request = f"{method} {self._server}{path}"
                raise ApiError.from_reply(request, response.status, response.reason or "", body, retry_after)
            access, renewed = await self.credentials.replace(access), True

    def _headers_for(self, access: Access, form: Form) -> CIMultiDict[str]:
        if access is not self._access:
            self._access, self._headers = access, {}
        if form not in self._headers:
            fixed = {"Accept": JSON, "User-Agent": USER_AGENT, **dict(zip(_FORM_HEADERS, form, strict=True))}
            self._headers[form] = CIMultiDict([*fixed.items(), *access.headers])
        return self._headers[form]

    def _unreachable(self, verb: str, path: str, error: Exception, timeout: float) -> UnreachableError:
        return UnreachableError(one_line(f"cannot reach {self._server}: {_cause(error, timeout)} ({verb} {path})"))


class _WriteConnector(Connector):
    """Opens few connections at a time for each namespace. Those of its requests that wait may find one free by then.

    A TLS handshake takes as much CPU time as several binds, so dozens at once would hold up every other namespace.
    """

    def __init__(self) -> None:
        super().__init__(limit=WRITE_CONNECTIONS)
        self._handshakes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        namespace = req.url.raw_path.partition("/namespaces/")[2].partition("/")[0]
        async with self._handshakes.setdefault(namespace, asyncio.Semaphore(HANDSHAKES_PER_NAMESPACE)):
            return await super().connect(req, traces, timeout)


def _session(connector: Connector, request_class: type[aiohttp.ClientRequest]) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        request_class=request_class,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
    )


async def _never_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Stop aiohttp from resending a PUT or DELETE whose reply was lost: the first one may have been applied."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError("the connection was lost") from error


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
