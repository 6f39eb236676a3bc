"""The dashboard's routes: its files, its CSV, its status and the data of each view. All but the CSV may change."""

import time
from collections.abc import Callable
from importlib.resources import files

import msgspec
from aiohttp import hdrs, web
from prometheus_client import Gauge

from shim.framework.node_attributes import NodeIndex
from shim.model.errors import UserError
from shim.service.handle import Handle
from shim.service.loop_thread import Heartbeat
from shim.service.web.gpu_hours import as_csv
from shim.service.web.history.keeper import HistoryKeeper
from shim.service.web.pages.evictions import evictions
from shim.service.web.pages.gangs import gang, gangs
from shim.service.web.pages.jobs import job, jobs
from shim.service.web.pages.nodes import node, nodes, racks
from shim.service.web.pages.pods import pods, waiting
from shim.service.web.pages.queues import overview, queue, queues, usage
from shim.service.web.pages.summary import DashboardSummary
from shim.service.web.pages.table import Given, GoneError, legible
from shim.service.web.replies import encode, json_reply
from shim.service.web.throttle import ReadThrottle
from shim.service.web.yunikorn_records import Record

VIEWS: dict[str, Callable[[DashboardSummary, Given], Record]] = {
    view.__name__: view
    for view in (overview, queues, queue, jobs, job, gangs, gang, waiting, pods, nodes, node, racks, evictions, usage)
}
REFRESH_SECONDS, PAGE_SHARE = 3.0, 1 / 50
"""An open page asks again after so long, or later if its view would take more than that share of the time."""

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class DashboardRoutes:
    def __init__(self, handle: Callable[[], Handle], history: HistoryKeeper, heartbeat: Heartbeat) -> None:
        self._handle, self._history, self._heartbeat = handle, history, heartbeat
        self._throttle, self._index = ReadThrottle(self._summary), NodeIndex()
        folder = files(__package__) / "static"
        self._files = {file.name: file.read_bytes() for file in folder.iterdir() if _suffix(file.name) in _TYPES}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._file),
            web.get("/gpu-hours.csv", self._gpu_hours),
            web.get("/dashboard/{file}", self._file),
            web.get("/dashboard/data/status", self._status),
            web.get("/dashboard/data/{view}", self._data),
        ]

    def _summary(self) -> DashboardSummary:
        handle = self._handle()
        state, evicted = handle.informers.snapshot(), handle.evictions.copy()
        return DashboardSummary(state, time.time(), self._history, evicted, self._index)

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("file", "index.html")
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=_TYPES[_suffix(name)], charset="utf-8")

    async def _gpu_hours(self, _: web.Request) -> web.Response:
        body = await self._throttle.serve(lambda cluster: [as_csv(cluster.state.history)])
        headers = {hdrs.CONTENT_DISPOSITION: "attachment"}
        return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)

    async def _status(self, _: web.Request) -> web.Response:
        """It reads no snapshot and waits for no turn, so the page can tell a slow view from a lost scheduler."""
        handle, lost_at = self._handle(), self._history.lost_at
        informers = handle.informers.by_kind.values()
        failing = {
            each.resource.plural: str(error) for each in informers if (error := each.error) and not each.unavailable
        }
        status = {
            "name": handle.options.scheduler_names[0],
            "leads": _is_on(handle.metrics.leader),
            "queuesRefused": not _is_on(handle.metrics.config_valid),
            "failing": failing,
            "lostSeconds": lost_at and time.time() - lost_at,
            "silentSeconds": self._heartbeat.silence,
        }
        return json_reply(encode(_legible(status)))

    async def _data(self, request: web.Request) -> web.Response:
        if not (view := VIEWS.get(request.match_info["view"])):
            raise web.HTTPNotFound
        given = dict(request.query)

        def answer(cluster: DashboardSummary) -> list[bytes]:
            began = time.thread_time()
            try:
                shown = view(cluster, given)
            except UserError as error:
                shown = {"gone" if isinstance(error, GoneError) else "fault": str(error)}
            body = msgspec.Raw(encode(_legible(shown | {"counts": _counts(cluster)})))
            pause = max((time.thread_time() - began) / PAGE_SHARE, REFRESH_SECONDS)
            return [encode({"data": body, "now": cluster.now, "age": time.time() - cluster.now, "pause": pause})]

        return json_reply(await self._throttle.serve(answer))


def _counts(cluster: DashboardSummary) -> dict[str, int]:
    sizes = {"gangs": len(cluster.gang_keys), "waiting": len(cluster.state.pending), "nodes": cluster.state.nodes.count}
    return sizes | {"evictions": len(cluster.evictions)}


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


def _is_on(gauge: Gauge) -> bool:
    return any(sample.value for family in gauge.collect() for sample in family.samples)


def _legible(value: object) -> object:
    """Tuples hold only numbers, and are passed over."""
    if isinstance(value, str):
        return legible(value)
    if isinstance(value, dict):
        return {key: _legible(each) for key, each in value.items()}
    return list(map(_legible, value)) if isinstance(value, list) else value
