"""The connections that writes use. aiohttp opens them.

Its ClientSession and its pool are left out. They would double a write's CPU time, and the session sends a PUT or DELETE
again if the reply was lost, although the first one may have been applied.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from weakref import WeakSet, WeakValueDictionary

import aiohttp
from aiohttp.http_writer import _serialize_headers

from shim.kube.connection import SOCKS
from shim.kube.connector import Connector
from shim.kube.errors import NotLeaderError
from shim.kube.pool_size import CALM_SECONDS, KEPT
from shim.kube.write_connection import Reply, WriteConnection

HANDSHAKES_PER_NAMESPACE = 4
IDLE_SECONDS = 15.0
"""A load balancer may drop a connection that has been idle for long, and not say so."""
SWEEP_SECONDS = 0.5


class Template:
    """What many writes share: the server's URL, the headers, the TLS settings and the proxy."""

    def __init__(self, request: aiohttp.ClientRequest) -> None:
        self.request, self.key = request, request.connection_key
        self._prefix = request.url.raw_path.rstrip("/")
        if request.proxy and request.proxy.scheme != SOCKS and not request.is_ssl():  # no tunnel hides the proxy
            self._prefix = str(request.url).rstrip("/")
            if password := aiohttp.BasicAuth.from_url(request.proxy):
                request.headers["Proxy-Authorization"] = password.encode()
        request.headers.pop("Content-Length", None)
        self._headers = _serialize_headers("", request.headers)

    def message(self, method: str, path: str, body: bytes) -> bytes:
        if not path.isprintable():
            raise ValueError(f"a control character in the path {path!r} would allow header injection")
        return f"{method} {self._prefix}{path} HTTP/1.1\r\nContent-Length: {len(body)}".encode() + self._headers + body


class WritePool:
    """It takes the connection that was used last, so that after a burst the others fall idle and are closed."""

    def __init__(self, timeout: aiohttp.ClientTimeout, guard: Callable[[], bool]) -> None:
        self._connector, self._timeout, self._guard = Connector(), timeout, guard
        self._handshakes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._connections: WeakSet[WriteConnection] = WeakSet()
        self._idle: defaultdict[Hashable, deque[tuple[WriteConnection, float]]] = defaultdict(deque)
        """By a template's key, each with the time of its last reply."""
        self._sweeper: asyncio.TimerHandle | None = None

    async def close(self) -> None:
        await self._connector.close()
        if self._sweeper:
            self._sweeper.cancel()
        for connection in self._connections:
            connection.close()

    async def send(self, template: Template, method: str, path: str, body: bytes, deadline: float) -> Reply:
        message = template.message(method, path, body)
        connection = self._take(template) or await self._open(template, path, deadline)
        try:
            if not self._guard():  # nothing waits between here and the socket
                raise NotLeaderError(f"not the leader, so {method} {path} was not sent")
            return await connection.exchange(message, deadline)
        finally:
            self._put_back(template, connection)

    def _take(self, template: Template) -> WriteConnection | None:
        idle = self._idle.get(template.key)
        while idle:
            if (connection := idle.pop()[0]).is_open:
                return connection
        return None

    def _put_back(self, template: Template, connection: WriteConnection) -> None:
        if connection.is_open:
            self._idle[template.key].append((connection, time.monotonic()))
            self._sweeper = self._sweeper or asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)

    async def _open(self, template: Template, path: str, deadline: float) -> WriteConnection:
        """Few at a time for each namespace. Those of its requests that wait may find one idle by then.

        A TLS handshake takes as much CPU time as several binds, so dozens at once would hold up every other namespace.
        """
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        handshakes = self._handshakes.setdefault(namespace, asyncio.Semaphore(HANDSHAKES_PER_NAMESPACE))
        async with asyncio.timeout_at(deadline), handshakes:
            if (connection := self._take(template)) is None:
                connection = WriteConnection(await self._connector.open(template.request, self._timeout))
                self._connections.add(connection)
            if self._connector.closed:  # during the handshake
                connection.close()
            return connection

    def _sweep(self) -> None:
        now = time.monotonic()
        for key, idle in list(self._idle.items()):
            while idle and now >= idle[0][1] + (CALM_SECONDS if len(idle) > KEPT else IDLE_SECONDS):
                idle.popleft()[0].close()
            if not idle:
                del self._idle[key]
        self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep) if self._idle else None
