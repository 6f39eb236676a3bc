"""YuniKorn's routes for history and events."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiohttp import web

from shim.queues.paths import ROOT
from shim.service.web.history.event_log import Event
from shim.service.web.history.keeper import HistoryKeeper
from shim.service.web.history.timeline import APPS, PLACED
from shim.service.web.replies import encode, json_array, json_reply
from shim.service.web.throttle import ReadThrottle
from shim.service.web.yunikorn_records import Record, nanoseconds, resources

MOST_EVENTS, MOST_STREAMS = 10_000, 15
_POLL_SECONDS = 0.25


class HistoryRoutes:
    def __init__(self, history: HistoryKeeper, throttle: ReadThrottle[Any]) -> None:
        self._history, self._events, self._throttle, self._streams = history, history.events, throttle, 0

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/ws/v1/history/{what:apps|containers}", self._totals),
            web.get("/ws/v1/events/batch", self._batch),
            web.get("/ws/v1/events/stream", self._stream, allow_head=False),
        ]

    async def _totals(self, request: web.Request) -> web.Response:
        of_apps, timeline = request.match_info["what"] == "apps", self._history.timeline
        series, field = (APPS, "totalApplications") if of_apps else (PLACED, "totalContainers")
        samples = zip(timeline.times, timeline.values(ROOT, series).tolist(), strict=True)
        records = ({"timestamp": nanoseconds(at), field: f"{total:.0f}"} for at, total in samples)
        return json_reply(await self._throttle.serve(lambda _: json_array(records)))

    async def _batch(self, request: web.Request) -> web.Response:
        start, count = _number(request, "start", 0), min(_number(request, "count", MOST_EVENTS), MOST_EVENTS)
        if not count:
            raise web.HTTPBadRequest(text="count must be at least 1")

        def answer(_: object) -> Iterator[bytes]:
            log = self._events
            found = log.read(start, count)
            ids = {"InstanceUUID": log.instance, "LowestID": log.lowest_id, "HighestID": max(log.next_id - 1, 0)}
            yield encode(ids)[:-1] + b',"EventRecords":'
            yield from json_array(map(_record, found)) if found else [b"null"]
            yield b"}"

        return json_reply(await self._throttle.serve(answer))

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        """It ends when its reader has fallen so far behind that events are lost."""
        log, reply = self._events, web.StreamResponse(headers={"Content-Type": "application/json; charset=utf-8"})
        start = max(log.next_id - _number(request, "count", 0), log.lowest_id)
        if self._streams >= MOST_STREAMS:
            raise web.HTTPServiceUnavailable(text="Too many streaming connections")
        self._streams += 1
        try:
            with suppress(ConnectionError):
                await reply.prepare(request)
                await reply.write(encode({"InstanceUUID": log.instance}) + b"\n")
                while request.transport and start >= log.lowest_id:
                    start += await self._send(reply, log.read(start, MOST_EVENTS))
                    await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._streams -= 1
        return reply

    async def _send(self, reply: web.StreamResponse, events: list[Event]) -> int:
        """Returns how many were sent."""
        with suppress(web.HTTPTooManyRequests):
            if events:
                await reply.write(await self._throttle.serve(lambda _: (encode(_record(e)) + b"\n" for e in events)))
            return len(events)
        return 0


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number")
    return int(text)


def _record(event: Event) -> Record:
    about, verb, detail = event.kind
    amounts = {name: {"value": size} for name, size in resources(dict(event.amounts)).items()}
    fields = {
        "type": about,
        "objectID": event.subject,
        "message": event.message,
        "timestampNano": nanoseconds(event.at),
        "eventChangeType": verb,
        "eventChangeDetail": detail,
        "referenceID": event.reference,
        "resource": {"resources": amounts} if amounts else None,
    }
    return {name: value for name, value in fields.items() if value}
