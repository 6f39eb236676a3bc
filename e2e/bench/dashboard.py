"""What readers cost at 5,000 nodes and 150,000 pods: python -m e2e.bench.dashboard

First the time of each route on a fresh snapshot. Then the event loop applies pod events flat out, alone and under a
flood of requests from another process.
"""

import asyncio
import gc
import json
import multiprocessing
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle

import aiohttp
import uvloop
from aiohttp.test_utils import TestServer

from shim.model.membership import APP_ID
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.objects import node, pod
from tests.cluster import Cluster
from tests.numa.machines import machine
from tests.service.web.server import PARTITION, client_for, endpoints_for

NODES, BOUND, WAITING, QUEUES, PODS_AN_APP = 5000, 140_000, 10_000, 200, 10
FLOOD_SECONDS, CLIENTS = 30, 4
TABS = [f"/dashboard/data/{tab}" for tab in ("queues", "applications", "waiting", "waiting?q=9", "nodes", "nodes?q=9")]
REST = [f"{PARTITION}/{path}" for path in ("queues", "nodes", "applications/active")]
SHARED = ["/metrics", "/ws/v1/scheduler/healthcheck"]


def large_cluster():
    report = {TOPOLOGY_ANNOTATION: json.dumps(machine(32, 32, threads=2))}
    cluster = Cluster(*(node(f"n{i}", 128, "512Gi", annotations=report) for i in range(NODES)))
    for first in range(0, BOUND + WAITING, 1000):
        cluster.add(*map(numbered_pod, range(first, first + 1000)))
        cluster.objects.clear()
    gc.freeze()
    return cluster


def numbered_pod(i):
    app, where = i // PODS_AN_APP, {"nodeName": f"n{i % NODES}"} if i < BOUND else {}
    return pod(f"p{i}", 1, "1Gi", namespace=f"team-{app % QUEUES}", annotations={APP_ID: f"app-{app}"}, **where)


async def time_routes(cluster):
    for path in TABS + REST + SHARED:
        async with client_for(cluster) as client:
            began, cpu = time.perf_counter(), time.process_time()
            body = await (await client.get(path)).read()
            wall, cpu = time.perf_counter() - began, time.process_time() - cpu
        print(f"{path:50} {wall * 1000:6.0f} ms, {cpu * 1000:5.0f} ms of CPU, {len(body) / 1000:8.0f} kB")


def flood(url, paths):
    async def client(session):
        for path in cycle(paths):
            async with session.get(path) as reply:
                await reply.read()
                statuses[reply.status] += 1

    async def clients():
        async with aiohttp.ClientSession(url) as session, asyncio.timeout(FLOOD_SECONDS):
            await asyncio.gather(*(client(session) for _ in range(CLIENTS)))

    statuses = Counter()
    with suppress(TimeoutError):
        asyncio.run(clients())
    print(f"  replies: {dict(statuses)}")


async def churn(cluster, title, paths=()):
    async with TestServer(endpoints_for(cluster).app) as server:
        readers = multiprocessing.get_context("spawn").Process(target=flood, args=(str(server.make_url("")), paths))
        if paths:
            readers.start()
        began, cpu, own, events, stall = time.perf_counter(), time.process_time(), time.thread_time(), 0, 0
        while (now := time.perf_counter()) < began + FLOOD_SECONDS or readers.is_alive():
            cluster.add(*(pod(f"churn-{i}", 1, nodeName=f"n{events % NODES}") for i in range(20)))
            events += 20
            await asyncio.sleep(0)
            stall = max(stall, time.perf_counter() - now)
        wall, cpu, own = now - began, time.process_time() - cpu, time.thread_time() - own
    print(f"{title}: {events / wall:.0f} events/s; readers' threads had {1 - own / cpu:.1%} of the CPU time")
    print(f"  longest turn of the loop {stall * 1000:.0f} ms")


async def main():
    cluster = large_cluster()
    await time_routes(cluster)
    await churn(cluster, "no readers")
    await churn(cluster, "dashboard flooded", TABS)
    await churn(cluster, "REST routes flooded", REST)
    await churn(cluster, "metrics and health check flooded", SHARED)


if __name__ == "__main__":
    uvloop.run(main())
