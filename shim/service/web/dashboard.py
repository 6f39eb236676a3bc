"""The dashboard's routes: its files, its CSV, and the data of each tab. All but the CSV may change."""

from collections.abc import Callable
from importlib.resources import files

import msgspec
from aiohttp import hdrs, web
from prometheus_client import Gauge

from shim.model.text import printable
from shim.service.handle import Handle
from shim.service.web.gpu_hours import as_csv
from shim.service.web.replies import encode, json_reply
from shim.service.web.throttle import ReadThrottle
from shim.service.web.views import VIEWS, Filter, overview
from shim.views.summary import ClusterSummary

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LONGEST_TEXT = 4096


class DashboardRoutes:
    def __init__(self, handle: Callable[[], Handle]) -> None:
        self._handle = handle
        self._throttle = ReadThrottle(lambda: ClusterSummary(handle().informers.snapshot()))
        folder = files(__package__) / "static"
        self._files = {file.name: file.read_bytes() for file in folder.iterdir() if _suffix(file.name) in _TYPES}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._file),
            web.get("/gpu-hours.csv", self._gpu_hours),
            web.get("/dashboard/{file}", self._file),
            web.get("/dashboard/data/{view}", self._data),
        ]

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("file", "index.html")
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=_TYPES[_suffix(name)], charset="utf-8")

    async def _gpu_hours(self, _: web.Request) -> web.Response:
        body = await self._throttle.serve(lambda cluster: [as_csv(cluster.state.history)])
        headers = {hdrs.CONTENT_DISPOSITION: "attachment"}
        return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)

    async def _data(self, request: web.Request) -> web.Response:
        if not (view := VIEWS.get(request.match_info["view"])):
            raise web.HTTPNotFound
        try:
            wanted = msgspec.convert(dict(request.query), Filter, strict=False)
        except msgspec.ValidationError:
            raise web.HTTPBadRequest(text="the page must be a whole number") from None
        handle = self._handle()
        metrics = handle.metrics
        status = {
            "name": handle.options.scheduler_names[0],
            "leads": _is_on(metrics.leader),
            "queuesRefused": not _is_on(metrics.config_valid),
        }

        def answer(cluster: ClusterSummary) -> list[bytes]:
            return [encode(_legible(status | overview(cluster) | view(cluster, wanted)))]

        return json_reply(await self._throttle.serve(answer))


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


def _is_on(gauge: Gauge) -> bool:
    return any(sample.value for family in gauge.collect() for sample in family.samples)


def _legible(value: object) -> object:
    """A direction mark in a name could turn the text around it backwards, and an annotation can fill screens."""
    if isinstance(value, str):
        return printable(value if len(value) <= _LONGEST_TEXT else value[:_LONGEST_TEXT] + "…")
    if isinstance(value, dict):
        return {key: _legible(each) for key, each in value.items()}
    return list(map(_legible, value)) if isinstance(value, list) else value
