"""The most that the API server allows: clients that decide nothing, and only post bindings or only list."""

import asyncio
import sys
from itertools import cycle
from pathlib import Path

import uvloop

from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.kube.listing import list_all, pages
from shim.kube.watching import metadata
from shim.model.resources import NODES, PODS
from shim.service.dispatch.binder import CONCURRENCY


async def bind_all(kubeconfig):
    async with Client(load_credentials(kubeconfig)) as client:
        nodes, pods = [[metadata(raw).name for raw in await list_all(client, kind)] for kind in (NODES, PODS)]
        work = zip(pods, cycle(nodes))

        async def post():
            for pod, node in work:
                binding = {"metadata": {"name": pod}, "target": {"name": node}}
                await client.request("POST", PODS.path("default", pod, "binding"), binding)

        await asyncio.gather(*(post() for _ in range(CONCURRENCY)))
        await asyncio.Event().wait()  # to be measured


async def discard_pods(kubeconfig):
    async with Client(load_credentials(kubeconfig)) as client:
        async for _ in pages(client, PODS):
            pass


if __name__ == "__main__":
    uvloop.run(bind_all(Path(sys.argv[-1])))
