"""The scheduler's port: probes and metrics."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from shim.service.metrics import Metrics
from shim.service.office import Office


class Endpoints:
    def __init__(self, metrics: Metrics, _open_api: bool) -> None:
        self.office: Office | None = None
        """Set once every informer has synced. A standby is ready too."""
        self.app = web.Application()
        self.app.router.add_get("/healthz", self._alive)
        self.app.router.add_get("/readyz", self._ready)
        self.app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))

    async def _alive(self, _: web.Request) -> web.Response:
        """A task that dies ends the process, so an answer shows that all of them run."""
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        if self.office is None:
            raise web.HTTPServiceUnavailable(text="the cluster is still being listed\n")
        return web.Response(text="ok\n")
