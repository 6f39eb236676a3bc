"""A server that the test plays by hand: take the next request, look at it, answer it."""

import asyncio
import contextlib
import json
import time
from urllib.parse import parse_qsl, urlsplit

from google.protobuf.json_format import MessageToDict

from shim.kube.client import Client
from shim.kube.connection import Access, tls_context
from shim.kube.credentials import Credentials
from shim.kube.protobuf import MAGIC, MESSAGES, PROTOBUF, encode


def as_json(body):
    """The fields of a body in protobuf. e2e/test_binding.py checks that the real server reads the same."""
    envelope = MESSAGES["Envelope"].FromString(body.removeprefix(MAGIC))
    fields = MessageToDict(MESSAGES[envelope.typeMeta.kind].FromString(envelope.raw))
    if entries := fields["metadata"].get("annotations"):
        fields["metadata"]["annotations"] = {each["key"]: each.get("value", "") for each in entries}
    return MessageToDict(envelope.typeMeta) | fields


class Exchange:
    def __init__(self, head, writer):
        request_line, *lines = head.decode().strip().split("\r\n")
        self.method, self.target, _ = request_line.split()
        self.path, self.query = urlsplit(self.target).path, dict(parse_qsl(urlsplit(self.target).query))
        self.headers = dict(line.split(": ", 1) for line in lines)
        self.body = b""
        self.time = time.monotonic()
        self.peer = writer.get_extra_info("peername")
        self.peer_certificate = writer.get_extra_info("peercert")
        self._writer = writer
        self._streaming = False

    def json(self):
        return as_json(self.body) if self.headers["Content-Type"] == PROTOBUF else json.loads(self.body)

    def reply(self, body=None, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self._begin(status, Content_Length=len(data), **headers)
        self._writer.write(data)

    def refuse(self, code, message="no", reason=""):
        if self.headers["Accept"].endswith(PROTOBUF):
            self.reply(encode("v1", "Status", reason=reason, message=message.encode()), code)
        else:
            self.reply({"kind": "Status", "code": code, "reason": reason, "message": message}, code)

    def throttle(self, seconds):
        self.reply(b"Too many requests, please try again later.\n", 429, Retry_After=seconds)

    def page(self, *items, version="100", more=""):
        assert "watch" not in self.query, "a list was expected"
        self.reply({"metadata": {"resourceVersion": version, "continue": more}, "items": items})

    def send(self, *events):
        self.send_bytes(b"".join(map(line, events)))

    def send_bytes(self, data):
        assert self.query.get("watch") == "true", "a watch was expected"
        if not self._streaming:
            self._streaming = True
            self._begin(200, Transfer_Encoding="chunked")
        if data:
            self._writer.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end(self):
        self.send()
        self._writer.write(b"0\r\n\r\n")

    def raw(self, data):
        self._writer.write(data)

    def hang_up(self):
        self._writer.close()

    def _begin(self, status, **headers):
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        self._writer.write(f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode())


class Server:
    """An async context manager, with a `client` that points at it."""

    def __init__(self, tls=None):
        self.pending = asyncio.Queue()
        self.streams_lists = False
        """If not, it refuses a streaming list by itself, as a server without that feature does."""
        self._tls = tls
        self._connections = {}

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self.credentials = Credentials(lambda: Access(self.url, "default", tls_context(b"", verify=False), ()))
        self.client = await Client(self.credentials).__aenter__()
        return self

    async def __aexit__(self, *_):
        await self.client.__aexit__()
        self._listener.close()
        for writer in self._connections:
            writer.transport.abort()
        await asyncio.gather(*self._connections.values())

    @property
    def open_connections(self):
        return sum(not each.done() for each in self._connections.values())

    async def next(self):
        return await self.pending.get()

    async def _serve(self, reader, writer):
        self._connections[writer] = asyncio.current_task()
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                exchange = Exchange(await reader.readuntil(b"\r\n\r\n"), writer)
                exchange.body = await reader.readexactly(int(exchange.headers.get("Content-Length", 0)))
                if "sendInitialEvents" in exchange.query and not self.streams_lists:
                    exchange.refuse(422, "sendInitialEvents is forbidden for watch", "Invalid")
                else:
                    self.pending.put_nowait(exchange)


def line(event):
    return json.dumps({"type": event[0], "object": event[1]}, ensure_ascii=False).encode() + b"\n"


def item(name, uid="", version="1", **fields):
    return {"metadata": {"name": name, "namespace": "ns", "uid": uid or name, "resourceVersion": version}, **fields}
