"""One HTTP connection, which carries one write at a time.

httptools parses the replies. aiohttp's own handler makes a stream of each, which costs much more.
"""

import asyncio
from typing import NamedTuple

import aiohttp
import httptools


class Reply(NamedTuple):
    status: int
    body: bytes
    reason: str = ""
    retry_after: str | None = None


class WriteConnection(asyncio.Protocol):
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._awaited: asyncio.Future[Reply] | None = None
        self._reason, self._body = bytearray(), bytearray()
        self._headers: dict[bytes, bytes] = {}
        self._in_body = False
        # The parser calls these, and the methods whose names begin with `on_`.
        self.on_status, self.on_header, self.on_body = self._reason.extend, self._headers.__setitem__, self._body.extend
        self._parser = httptools.HttpResponseParser(self)
        transport.set_protocol(self)

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def close(self) -> None:
        """What has not been sent yet never will be."""
        self._transport.abort()

    async def exchange(self, message: bytes, deadline: float) -> Reply:
        """The deadline is by the loop's clock. Any failure closes the connection, since the reply may still come."""
        if not self.is_open:
            raise aiohttp.ServerDisconnectedError
        self._awaited = self._loop.create_future()
        timer = self._loop.call_at(deadline, self._fail, TimeoutError)
        try:
            self._transport.write(message)
            return await self._awaited
        except BaseException:
            self.close()
            raise
        finally:
            timer.cancel()
            self._awaited = None

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(aiohttp.ClientConnectionError(f"its reply is not HTTP: {error}"))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._in_body and not (exc or self._header(b"content-length") or self._header(b"transfer-encoding")):
            self.on_message_complete()  # such a body ends with its connection
        self._fail(exc or aiohttp.ServerDisconnectedError)
        del self._parser  # it refers to us, and would keep the transport's buffers until the next collection

    def on_message_begin(self) -> None:
        if self._awaited is None or self._awaited.done():
            self.close()  # nothing asked for this reply, so the next write must not take it

    def on_headers_complete(self) -> None:
        self._in_body = True

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200 and self._awaited and not self._awaited.done():
            self._awaited.set_result(Reply(status, bytes(self._body)) if status < 300 else self._refusal(status))
            if not self._parser.should_keep_alive():
                self.close()
        self._in_body = False
        self._reason.clear()
        self._headers.clear()
        self._body.clear()

    def _refusal(self, status: int) -> Reply:
        return Reply(status, bytes(self._body), self._reason.decode(errors="replace"), self._header(b"retry-after"))

    def _header(self, name: bytes) -> str | None:
        values = (value for key, value in self._headers.items() if key.lower() == name)
        return next((value.decode(errors="replace") for value in values), None)

    def _fail(self, error: Exception | type[Exception]) -> None:
        if self._awaited and not self._awaited.done():
            self._awaited.set_exception(error)
        self.close()
