"""Turn the bytes of one watch into batches of events, leaving each object undecoded."""

import contextlib
import random
from collections.abc import AsyncIterator

import msgspec

from shim.kube.client import Client, Params
from shim.kube.errors import ApiError
from shim.kube.listing import selection
from shim.model.resources import PODS, Resource

# The server ends each watch after this long, or up to half as long again, so a longer silence means a dead socket.
WATCH_SECONDS = 30
POD_WATCH_SECONDS = 6
"""Nothing is scheduled while this watch is dead."""
GRACE_SECONDS = 5.0


class Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


Batches = AsyncIterator[list[Event]]
"""No batch is empty. An ERROR event is raised, after the events before it."""


class Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class _Object(msgspec.Struct, gc=False):
    metadata: Metadata


class _Status(msgspec.Struct):
    code: int = 500


_EVENTS = msgspec.json.Decoder(Event)
_OBJECT = msgspec.json.Decoder(_Object)


def metadata(raw: msgspec.Raw) -> Metadata:
    return _OBJECT.decode(raw).metadata


def watch(client: Client, resource: Resource, version: str) -> contextlib.AbstractAsyncContextManager[Batches]:
    """Open a watch after `version`."""
    least = min(WATCH_SECONDS, POD_WATCH_SECONDS) if resource.key == PODS.key else WATCH_SECONDS
    seconds = random.randint(least, least * 3 // 2)
    params: Params = {"resourceVersion": version, "timeoutSeconds": seconds}
    return open_watch(client, resource, params, silence=seconds + GRACE_SECONDS)


@contextlib.asynccontextmanager
async def open_watch(client: Client, resource: Resource, params: Params, silence: float) -> AsyncIterator[Batches]:
    params = {**selection(resource), "watch": "true", "allowWatchBookmarks": "true", **params}
    async with client.stream(resource.path(), params, silence) as chunks:
        yield _batches(chunks, f"watch {client.credentials.server}{resource.path()}")


async def _batches(chunks: AsyncIterator[bytes], request: str) -> Batches:
    unfinished: list[bytes] = []
    async for chunk in chunks:
        lines, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            unfinished.append(rest)
            continue
        events, unfinished = _EVENTS.decode_lines(b"".join([*unfinished, lines])), [rest]
        end = next((index for index, event in enumerate(events) if event.type == "ERROR"), len(events))
        if end:
            yield events[:end]
        if end < len(events):
            status = bytes(events[end].object)
            raise ApiError.from_reply(request, msgspec.json.decode(status, type=_Status).code, "", status)
