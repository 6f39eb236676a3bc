"""The scheduler's port: probes, metrics, the dashboard and YuniKorn's REST routes.

It has an event loop of its own, so its handlers only read: snapshots, and metrics.
"""

from aiohttp import hdrs, web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from shim.queues.reading.document import MAX_BYTES
from shim.service.handle import Handle
from shim.service.loop_thread import Heartbeat
from shim.service.metrics import Metrics
from shim.service.web.dashboard import DashboardRoutes
from shim.service.web.gpu_hours import user_metrics
from shim.service.web.guard import loopback_only, why_not_local
from shim.service.web.history.keeper import HistoryKeeper
from shim.service.web.queue_metrics import queue_metrics
from shim.service.web.replies import add_policy, refusals_as_json
from shim.service.web.throttle import Latest
from shim.service.web.yunikorn import YuniKornRoutes


class Endpoints:
    def __init__(self, metrics: Metrics, open_api: bool, heartbeat: Heartbeat) -> None:
        self._heartbeat, self.history = heartbeat, HistoryKeeper()
        self.handle: Handle | None = None
        """Set once every informer has synced. A standby is ready too."""
        self._metrics, self._queue_metrics = metrics, Latest(queue_metrics)
        self._open_api, self._user_metrics = open_api, Latest(user_metrics)
        public = {
            "/healthz": self._alive,
            "/readyz": self._ready,
            "/metrics": self._scrape,
            "/ws/v1/metrics": self._scrape,
        }
        middlewares = [refusals_as_json] if open_api else [refusals_as_json, loopback_only(public)]
        self.app = web.Application(middlewares=middlewares, client_max_size=MAX_BYTES + 1)
        self.app.add_routes(web.get(path, handler) for path, handler in public.items())
        self.app.add_routes(YuniKornRoutes(self._synced, self.history).routes())
        self.app.add_routes(DashboardRoutes(self._synced, self.history, heartbeat).routes())
        self.app.on_response_prepare.append(add_policy)

    def _synced(self) -> Handle:
        if self.handle is None:
            raise web.HTTPServiceUnavailable(text="the cluster is still being listed")
        return self.handle

    async def _alive(self, _: web.Request) -> web.Response:
        """A task that dies ends the process, so the heartbeat shows that all of them run."""
        if self._heartbeat.has_stopped:
            raise web.HTTPServiceUnavailable(text="the scheduling loop hangs")
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        self._synced()
        return web.Response(text="ok\n")

    async def _scrape(self, request: web.Request) -> web.Response:
        queues = await self._queue_metrics.get(self._synced().informers.snapshot) if self.handle else b""
        body = generate_latest(self._metrics.registry) + queues
        if self.handle and (self._open_api or not why_not_local(request)):  # they name users
            body += await self._user_metrics.get(self.handle.informers.snapshot)
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})
