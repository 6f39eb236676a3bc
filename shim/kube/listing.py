"""Read a whole collection at a version that is served, page by page, leaving each item undecoded."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeVar

import msgspec

from shim.kube.client import Client, Params
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.retry import Backoff
from shim.model.resources import Resource
from shim.model.wire import Named

T = TypeVar("T")
Batches = AsyncIterator[list[msgspec.Raw]]

PAGE_SIZE = 2000
PAGE_SECONDS = 60
THROTTLED_TRIES = 10
RESTARTS = 3
_AT_ONCE = 100
"""Items. Each step of fetching the next page waits while the caller works on so many."""


class Position(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")
    rest: int = msgspec.field(default=0, name="remainingItemCount")


class Page(msgspec.Struct):
    metadata: Position
    items: list[msgspec.Raw] | None
    """Each item points into the page's bytes, so holding one keeps the whole page in memory."""


class _GroupVersion(msgspec.Struct):
    resources: list[Named]


async def discover(client: Client, resource: Resource) -> Resource:
    """The resource at the first of its versions that is served. If none is, it is unchanged, and a list gives 404."""
    for candidate in resource.at_each_version() if resource.other_versions else ():
        try:
            body = await _get(client, candidate.root)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            if any(each.name == resource.plural for each in msgspec.json.decode(body, type=_GroupVersion).resources):
                return candidate
    return resource


async def list_all(client: Client, resource: Resource) -> list[msgspec.Raw]:
    """One consistent snapshot. The items carry no `kind`."""
    served = await discover(client, resource)

    async def read() -> list[msgspec.Raw]:
        return [item async for page in pages(client, served) for item in page.items or ()]

    return await restarting(read)


async def restarting(read: Callable[[], Awaitable[T]]) -> T:
    """Read again from the start, if the snapshot of a list expires halfway."""
    for _ in range(RESTARTS):
        try:
            return await read()
        except ApiError as error:
            if error.status != 410:
                raise
    return await read()


@contextlib.asynccontextmanager
async def arriving(client: Client, resource: Resource) -> AsyncIterator[Batches]:
    """The items of `pages`, a few at a time, while the later pages are fetched. Entering waits for the first."""
    listing, fetched = pages(client, resource), asyncio.Queue[Page | None]()

    async def fetch_rest() -> None:
        try:
            async for page in listing:
                fetched.put_nowait(page)
        finally:
            fetched.put_nowait(None)

    async def batches() -> Batches:
        while page := await fetched.get():
            for start in range(0, len(items := page.items or []), _AT_ONCE):
                await asyncio.sleep(0)
                yield items[start : start + _AT_ONCE]
        await fetching

    fetched.put_nowait(await anext(listing))
    fetching = asyncio.create_task(fetch_rest())
    try:
        yield batches()
    finally:
        fetching.cancel()
        await asyncio.gather(fetching, return_exceptions=True)


async def pages(client: Client, resource: Resource) -> AsyncGenerator[Page, None]:
    """The pages of one snapshot, each fetched while the caller works on the one before.

    If the snapshot expires halfway this raises a 410, and the caller must start again.
    An optional resource that the cluster lacks is one empty page with no version.
    """
    fetching = asyncio.create_task(_fetch(client, resource, ""))
    try:
        while (page := await fetching).metadata.token:
            fetching = asyncio.create_task(_fetch(client, resource, page.metadata.token))
            yield page
        yield page
    finally:
        if not fetching.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                fetching.exception()  # retrieve it, or asyncio logs the failure of a page that nobody needs


def selection(resource: Resource) -> dict[str, str | int]:
    return {"fieldSelector": resource.field_selector} if resource.field_selector else {}


async def _fetch(client: Client, resource: Resource, token: str) -> Page:
    params = selection(resource) | {"limit": PAGE_SIZE} | ({"continue": token} if token else {})
    try:
        return msgspec.json.decode(await _get(client, resource.path(), params), type=Page)
    except msgspec.DecodeError as error:
        where = client.credentials.server + resource.path()
        raise UnreachableError(f"{where} did not answer as an API server does: {error}") from error
    except ApiError as error:
        if error.status == 404 and resource.optional and not token:
            return Page(Position(), None)
        raise


async def _get(client: Client, path: str, params: Params | None = None) -> bytes:
    """Repeated while the server throttles, or says when to come back, as one that is restarting does."""
    tries, backoff = 0, Backoff(0.05, 2)
    while True:
        try:
            return await client.request("GET", path, params=params, timeout=PAGE_SECONDS)
        except ApiError as error:
            tries += 1
            invited = error.status == 429 or (error.status >= 500 and error.retry_after is not None)
            if not invited or tries == THROTTLED_TRIES:
                raise
            await backoff.sleep(error)
