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
from aiohttp.http import StreamWriter

from shim.kube.errors import NotLeaderError
from shim.kube.socks import Connector

CONNECTIONS = 1024  # more than the service's slots add up to, so that no namespace waits here for another
HANDSHAKES_PER_NAMESPACE = 2


class Reply(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class WritePool(Connector):
    def __init__(self, timeout: aiohttp.ClientTimeout, guard: Callable[[], bool]) -> None:
        super().__init__(limit=CONNECTIONS)
        self._timeout, self._guard = timeout, guard
        self._handshakes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def send(self, template: aiohttp.ClientRequest, method: str, path: str, body: bytes) -> Reply:
        """The template has the server's URL, the headers, the TLS settings and the proxy."""
        connection = await self._connection(template, path)
        try:
            if not self._guard():  # nothing waits between here and the socket
                raise NotLeaderError(f"not the leader, so {method} {path} was not sent")
            protocol = connection.protocol
            assert protocol is not None
            prefix = str(template.url) if template.proxy and not template.is_ssl() else template.url.raw_path
            headers = template.headers.copy()
            headers["Content-Length"] = str(len(body))
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(f"{method} {prefix.rstrip('/')}{path} HTTP/1.1", headers)
            await writer.write_eof(body)
            head, payload = await protocol.read()
            while head.code < 200:
                head, payload = await protocol.read()
            reply = payload.read_nowait() if payload.is_eof() else await payload.read()
        except BaseException:
            connection.close()
            raise
        connection.release()
        return Reply(head.code, head.reason, head.headers, reply)

    async def _connection(self, template: aiohttp.ClientRequest, path: str) -> Connection:
        """Opens few at a time for each namespace. Those of its requests that wait may find one free by then.

        A TLS handshake takes as much CPU time as several binds, so dozens at once would hold up every other namespace.
        """
        if template.connection_key in self._conns:  # one is idle
            return await self.connect(template, [], self._timeout)
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        async with self._handshakes.setdefault(namespace, asyncio.Semaphore(HANDSHAKES_PER_NAMESPACE)):
            return await self.connect(template, [], self._timeout)

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        protocol = await super()._create_connection(req, traces, timeout)
        protocol.set_response_params(read_until_eof=True)  # one parser for all its replies
        return protocol
