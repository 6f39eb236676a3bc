"""List and watch one kind of object, and report additions, updates and deletions.

An informer stores no objects, only the UID under each key. That is enough for a relist to find missed deletions.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError, one_line
from shim.kube.listing import Page, discover, pages
from shim.kube.retry import Backoff
from shim.kube.streaming_list import NotStreamedError, streamed_pages
from shim.kube.watching import Event, metadata, watch
from shim.model import memos
from shim.model.change import Change
from shim.model.resources import Resource

log = logging.getLogger(__name__)

BATCH = 500
LARGE_BYTES = 64 * 1024
"""An object beyond this is decoded in a thread, while other objects' events go ahead. The largest take a second."""
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
STEADY_SECONDS = 3.0
"""A watch that stays open this long resets the back-off, and the next one follows at once."""
ABSENT_POLL_SECONDS = 10.0


@dataclass
class _Latest:
    raw: msgspec.Raw


class Informer:
    """`decode` must return a value with `key` and `uid` that holds no reference to the raw bytes."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        decode: Callable[[msgspec.Raw], Any],
        deliver: Callable[[list[Change]], None],
    ) -> None:
        self.resource = self._declared = resource
        """At the version that the server was last found to serve."""
        self.unavailable = ""
        """Why an optional kind is not followed: `absent` or `forbidden`."""
        self.unreadable: set[str] = set()
        """The UIDs of the objects whose latest state cannot be decoded."""
        self.synced = asyncio.Event()
        self.error: Exception | None = None
        """The last failure, or None once a list or watch has succeeded."""
        self._client = client
        self._decode = decode
        self._deliver = deliver
        self._uids: dict[str, str] = {}
        self._version = ""
        """Where to resume the watch; empty when a list must come first."""
        self._backoff = Backoff(FIRST_PAUSE, LONGEST_PAUSE)
        self._waiters: list[asyncio.Future[None]] = []
        self._list_wanted = asyncio.Event()
        self._large: dict[str, _Latest] = {}
        """By key, the large objects that the watch has shown and that are yet to be delivered."""
        self._large_came = asyncio.Event()

    @property
    def is_behind(self) -> bool:
        """Whether a list or a large object is yet to be delivered, so that some objects may be older than others."""
        return not self._version or bool(self._large)

    async def run(self) -> None:
        """Ends only by cancellation."""
        while True:
            try:
                if not self._version or self._waiters:
                    await self._list()
                began = time.monotonic()
                await self._until_list_wanted(self._watch() if self._version else asyncio.sleep(ABSENT_POLL_SECONDS))
                if not self._waiters and time.monotonic() < began + STEADY_SECONDS:
                    await self._backoff.sleep()
            except Exception as error:
                self._record_failure(error)
                await self._backoff.sleep(error)

    async def relist(self) -> None:
        """Return once a list that began after this call has been delivered whole."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._list_wanted.set()
        await waiter

    async def _list(self) -> None:
        self._list_wanted.clear()
        self._large.clear()
        self._version, served = "", len(self._waiters)
        self.resource = await discover(self._client, self._declared)
        try:
            self._version = await self._replace(streamed_pages(self._client, self.resource))
        except NotStreamedError as why:
            log.debug("Listing %s in pages: %s", self.resource.plural, why)
            self._version = await self._replace(pages(self._client, self.resource))
        self._recovered()
        self._set_unavailable("" if self._version else "absent")
        self.synced.set()
        for waiter in self._waiters[:served]:
            if not waiter.done():
                waiter.set_result(None)
        del self._waiters[:served]

    async def _replace(self, snapshot: AsyncGenerator[Page, None]) -> str:
        """Deliver its objects and, once it is whole, the deletion of all others. Return its version."""
        unseen = set(self._uids)
        async with contextlib.aclosing(snapshot):
            async for page in snapshot:
                items = page.items or []
                for start in range(0, len(items), BATCH):
                    await asyncio.sleep(0)
                    changes: list[Change] = []
                    large = await self._decode_large(batch := items[start : start + BATCH])
                    for raw in batch:
                        unseen.discard(self._put(raw, changes, large))
                    self._send(changes)
        gone = sorted(unseen)
        for start in range(0, len(gone), BATCH):
            await asyncio.sleep(0)
            self._send([self._drop(key) for key in gone[start : start + BATCH]])
        return page.metadata.version

    async def _watch(self) -> None:
        async with watch(self._client, self.resource, self._version) as batches:
            self._recovered()
            self._set_unavailable("")
            opened = time.monotonic()
            try:
                async for events in batches:
                    self._send(self._changes(events))
                    self._version = metadata(events[-1].object).resource_version
                    await asyncio.sleep(0)
            finally:
                if time.monotonic() - opened >= STEADY_SECONDS:
                    self._backoff.reset()

    async def _decode_large(self, objects: list[msgspec.Raw]) -> dict[int, Any]:
        """By the `id` of the raw object."""
        decoded = {}
        for raw in objects:
            if len(raw) > LARGE_BYTES:
                with contextlib.suppress(Exception):  # `_put` reports it
                    decoded[id(raw)] = await asyncio.to_thread(self._decode, raw)
        return decoded

    async def _deliver_large(self) -> None:
        """In turns, so that an object that keeps changing neither stays unseen nor holds up the others."""
        while True:
            while not self._large:
                self._large_came.clear()
                await self._large_came.wait()
            key, latest = next(iter(self._large.items()))
            decoded = await self._decode_large([raw := latest.raw])
            if self._large.get(key) is not latest:  # it has gone, or has been delivered in a later and smaller form
                memos.forget()
            else:
                del self._large[key]
                if latest.raw is not raw:
                    self._large[key] = latest
                changes: list[Change] = []
                self._put(raw, changes, decoded)
                self._send(changes)
            del latest, raw, decoded  # or they would last until the next large object comes

    def _changes(self, events: list[Event]) -> list[Change]:
        changes: list[Change] = []
        for event in events:
            exists, raw = event.type in ("ADDED", "MODIFIED"), event.object
            if exists and len(raw) > LARGE_BYTES:
                self._large.setdefault(self._identify(raw)[0], _Latest(raw)).raw = raw
                self._large_came.set()
                continue
            if self._large:
                self._large.pop(self._identify(raw)[0], None)
            if exists:
                self._put(raw, changes, {})
            elif event.type == "DELETED" and (key := self._identify(raw)[0]) in self._uids:
                changes.append(self._drop(key))
        return changes

    def _put(self, raw: msgspec.Raw, changes: list[Change], large: dict[int, Any]) -> str:
        """Append an update, after a deletion if the object replaces one with another UID. Return its key."""
        key: str
        problem = None
        try:
            value = large.get(id(raw)) or self._decode(raw)
            key, uid = value.key, value.uid
        except Exception as error:
            problem, (key, uid) = one_line(error), self._identify(raw)
        if self._uids.get(key, uid) != uid:
            changes.append(self._drop(key))
        if key:
            self._uids.setdefault(key, uid)  # the first of equal strings, which the cache has too
        if problem is None:
            self.unreadable.discard(uid)
            changes.append(Change(self.resource.key, key, uid, value))
        elif uid not in self.unreadable:  # keep its last readable state, so that a pod is still counted
            self.unreadable.add(uid)
            log.warning("Cannot read %s %s: %s", self.resource.key, key, problem)
        return key

    def _drop(self, key: str) -> Change:
        uid = self._uids.pop(key)
        self.unreadable.discard(uid)
        return Change(self.resource.key, key, uid, None)

    @staticmethod
    def _identify(raw: msgspec.Raw) -> tuple[str, str]:
        try:
            found = metadata(raw)
        except ValueError:
            return "", ""
        return found.key, found.uid

    def _send(self, changes: list[Change]) -> None:
        try:
            if changes:
                self._deliver(changes)
        except Exception:
            # Force a relist. It can report these deletions again only if their keys are still known.
            self._uids.update({change.key: change.uid for change in reversed(changes) if change.value is None})
            self._version = ""
            raise

    async def _until_list_wanted(self, work: Coroutine[None, None, None]) -> None:
        tasks = [asyncio.create_task(each) for each in (self._deliver_large(), work, self._list_wanted.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        if error := next((each for each in outcomes if isinstance(each, Exception)), None):
            raise error

    def _record_failure(self, error: Exception) -> None:
        if isinstance(error, ApiError) and self._needs_relist(error):
            log.info("Listing %s again: %s", self.resource.plural, error)
            self._version = ""
            return
        if isinstance(error, ApiError) and error.status == 403 and self.resource.optional:
            self._set_unavailable("forbidden")
            self.synced.set()  # the objects that are known stay: a refusal does not say that they are gone
        expected = isinstance(error, ApiError | UnreachableError)
        if not expected:  # a malformed reply or a bug: events may have been lost, so relist
            self._version = ""
        # Before the first list, whoever waits for it reports the error.
        if (self.synced.is_set() or not expected) and str(error) != str(self.error):
            log.warning("Cannot follow %s: %s", self.resource.plural, error, exc_info=None if expected else error)
        self.error = error

    def _needs_relist(self, error: ApiError) -> bool:
        removed = error.status == 404 and (self.resource.optional or bool(self.resource.other_versions))
        return error.status == 410 or removed or "Too large resource version" in error.message

    def _set_unavailable(self, reason: str) -> None:
        if reason != self.unavailable:
            log.info("The optional kind %s is %s", self.resource.key, reason or "available")
        self.unavailable = reason

    def _recovered(self) -> None:
        if self.error and self.synced.is_set():
            log.info("Following %s again", self.resource.plural)
        self.error = None
