"""Read a whole collection as a watch's initial events, so that neither side holds more than a few objects' bytes."""

from collections.abc import AsyncGenerator

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.listing import Page, Position
from shim.kube.watching import Event, open_watch
from shim.model.resources import Resource

PAGE_BYTES = 2**20
SILENCE_SECONDS = 10.0
END_ANNOTATION = "k8s.io/initial-events-end"

_LATEST_STATE = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
"""With no `resourceVersion`, it is as fresh as a list from etcd."""


class NotStreamedError(Exception):
    """The server refused, or the stream broke before its end. A paged list may still work."""


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    annotations: dict[str, str] | None = None


class _Bookmark(msgspec.Struct):
    metadata: _Metadata


async def streamed_pages(client: Client, resource: Resource) -> AsyncGenerator[Page, None]:
    """The pages of one snapshot. Only the last has a version.

    A server without the feature answers 422. One whose etcd is too old for it answers 200, and then an ERROR event.
    """
    opened, items, size = False, list[msgspec.Raw](), 0
    try:
        async with open_watch(client, resource, _LATEST_STATE, SILENCE_SECONDS) as batches:
            opened = True
            async for events in batches:
                for event in events:
                    if event.type != "ADDED":
                        yield Page(Position(_final_version(event)), items)
                        return
                    items.append(event.object)
                    size += len(event.object)
                if size >= PAGE_BYTES:
                    yield Page(Position(), items)
                    items, size = [], 0
    except (ApiError, UnreachableError, msgspec.DecodeError) as error:
        if error.status == 429 if isinstance(error, ApiError) else not opened:
            raise  # the server is busy or away, so a paged list would fare no better
        raise NotStreamedError(error) from error
    raise NotStreamedError("the stream ended before its bookmark")


def _final_version(event: Event) -> str:
    if event.type == "BOOKMARK":
        found = msgspec.json.decode(event.object, type=_Bookmark).metadata
        if found.resource_version and (found.annotations or {}).get(END_ANNOTATION) == "true":
            return found.resource_version
    raise NotStreamedError(f"a {event.type} event came before the end of the initial ones")
