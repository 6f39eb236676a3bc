"""The scheduler's port: probes, metrics, the dashboard and YuniKorn's REST routes."""

from http import HTTPStatus

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from shim.cache.state import State
from shim.service.metrics import Metrics
from shim.service.office import Office
from shim.service.web.guard import loopback_only
from shim.service.web.health import health_report
from shim.service.web.pacing import Latest
from shim.service.web.replies import RefusedError, finish, json_reply


class Endpoints:
    def __init__(self, metrics: Metrics, open_api: bool) -> None:
        self.office: Office | None = None
        """Set once every informer has synced. A standby is ready too."""
        self._health = Latest(health_report)
        public = {"/healthz": self._alive, "/readyz": self._ready, "/metrics": make_aiohttp_handler(metrics.registry)}
        self.app = web.Application(middlewares=[finish] if open_api else [finish, loopback_only(public)])
        self.app.add_routes(web.get(path, handler) for path, handler in public.items())
        self.app.router.add_get("/ws/v1/scheduler/healthcheck", self._check_health)

    def _synced(self) -> Office:
        if self.office is None:
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "the cluster is still being listed")
        return self.office

    def _snapshot(self) -> State:
        return self._synced().feed.snapshot()

    async def _alive(self, _: web.Request) -> web.Response:
        """A task that dies ends the process, so an answer shows that all of them run."""
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        self._synced()
        return web.Response(text="ok\n")

    async def _check_health(self, _: web.Request) -> web.Response:
        return json_reply(await self._health.get(self._snapshot))
