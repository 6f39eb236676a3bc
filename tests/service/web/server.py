"""The scheduler's port, in front of a cluster in memory."""

from collections import deque
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp.test_utils import TestClient, TestServer

from shim.service.endpoints import Endpoints
from shim.service.loop_thread import Heartbeat
from shim.service.metrics import Metrics

PARTITION = "/ws/v1/partition/default"


def endpoints_for(cluster, open_api=False):
    """The Handle has nothing to write or plan with. Without a cluster, the first list is still under way."""
    metrics = Metrics("shim-scheduler")
    metrics.config_valid.set(1)
    endpoints = Endpoints(metrics, open_api, Heartbeat())
    if cluster:
        informers = SimpleNamespace(snapshot=lambda: cluster.state, by_kind={})
        options = SimpleNamespace(scheduler_names=("shim-scheduler",))
        endpoints.handle = SimpleNamespace(
            informers=informers, options=options, metrics=metrics, cluster_id="mycluster", evictions=deque()
        )
    return endpoints


class Client(TestClient):
    async def json(self, path, /, status=200, **params):
        async with self.get(path, params=params) as reply:
            assert reply.status == status, await reply.text()
            return await reply.json()

    async def view(self, view, /, **params):
        return (await self.json(f"/dashboard/data/{view}", **params))["data"]

    async def ids(self, view, /, **params):
        return [item["id"] for item in (await self.view(view, **params))["items"]]


@asynccontextmanager
async def client_for(cluster):
    async with Client(TestServer((endpoints := endpoints_for(cluster)).app)) as client:
        client.endpoints = endpoints
        yield client


def observed(cluster, history):
    """Tell the history of the cluster's changes, as the informers do."""
    publish = cluster.publish

    def observing(changes):
        before, changes = cluster.state, list(changes)
        publish(changes)
        history.notice(before, cluster.state, changes)

    cluster.publish = observing
