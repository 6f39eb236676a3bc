"""The connections that writes use. aiohttp opens and pools them, and parses the replies.

Its ClientSession is left out. That builds each request afresh, which takes nearly half of a write's CPU time, and it
sends a PUT or DELETE again if the reply was lost, although the first one may have been applied.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_writer import _serialize_headers

from shim.kube.errors import NotLeaderError
from shim.kube.socks import Connector

CONNECTIONS = 1024  # more than the service's slots add up to, so that no namespace waits here for another
HANDSHAKES_PER_NAMESPACE = 2


class Reply(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class Template:
    """What many writes share: the server's URL, the headers, the TLS settings and the proxy."""

    def __init__(self, request: aiohttp.ClientRequest) -> None:
        self.request, self.key = request, request.connection_key
        prefix = str(request.url) if request.proxy and not request.is_ssl() else request.url.raw_path
        self._prefix = prefix.rstrip("/")

    def message(self, method: str, path: str, body: bytes) -> bytes:
        self.request.headers["Content-Length"] = str(len(body))
        return _serialize_headers(f"{method} {self._prefix}{path} HTTP/1.1", self.request.headers) + body


class WritePool(Connector):
    def __init__(self, timeout: aiohttp.ClientTimeout, guard: Callable[[], bool]) -> None:
        super().__init__(limit=CONNECTIONS)
        self._timeout, self._guard = timeout, guard
        self._handshakes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def send(self, template: Template, method: str, path: str, body: bytes) -> Reply:
        connection = await self._connection(template, path)
        try:
            if not self._guard():  # nothing waits between here and the socket
                raise NotLeaderError(f"not the leader, so {method} {path} was not sent")
            protocol = connection.protocol
            if protocol is None or protocol.transport is None or protocol.transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.transport.write(template.message(method, path, body))
            head, payload = await protocol.read()
            while head.code < 200:
                head, payload = await protocol.read()
            # `read` would run the parser again for each chunk. An empty reply may have no buffer.
            reply = b"".join(payload._buffer) if payload.is_eof() and payload.total_bytes else await payload.read()
        except BaseException:
            connection.close()
            raise
        connection.release()
        return Reply(head.code, head.reason, head.headers, reply)

    async def _connection(self, template: Template, path: str) -> Connection:
        """Opens few at a time for each namespace. Those of its requests that wait may find one free by then.

        A TLS handshake takes as much CPU time as several binds, so dozens at once would hold up every other namespace.
        """
        if template.key in self._conns:  # one is idle
            return await self.connect(template.request, [], self._timeout)
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        async with self._handshakes.setdefault(namespace, asyncio.Semaphore(HANDSHAKES_PER_NAMESPACE)):
            return await self.connect(template.request, [], self._timeout)

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        protocol = await super()._create_connection(req, traces, timeout)
        protocol.set_response_params(read_until_eof=True)  # one parser for all its replies
        return protocol
