"""The most that the API server allows: clients that decide nothing, and only write or only list."""

import asyncio
import sys
import time
from collections import deque
from functools import partial
from itertools import cycle
from pathlib import Path

import uvloop

from shim.kube.client import Client, metadata_only
from shim.kube.credentials import load_credentials
from shim.kube.listing import list_all, pages
from shim.kube.protobuf import PROTOBUF
from shim.kube.watching import metadata
from shim.model.membership import RECORDED_QUEUE
from shim.model.resources import EVENTS, NODES, PODS
from shim.service.dispatch.binder import CONCURRENCY, binding_body
from shim.service.status.events import NORMAL, Event, Subject


async def bind_all(kubeconfig):
    """The scheduler's own Bindings, and then its events."""
    async with Client(load_credentials(kubeconfig)) as client:
        nodes, pods = [[metadata(raw) for raw in await list_all(client, kind)] for kind in (NODES, PODS)]
        work, events = zip(pods, cycle(each.name for each in nodes)), deque()
        send = partial(client.request, "POST", content_type=PROTOBUF, accept=PROTOBUF)

        async def post():
            for pod, node in work:
                binding = binding_body(pod.name, pod.uid, node, {RECORDED_QUEUE: "root.default"})
                await send(PODS.path(pod.namespace, pod.name, "binding"), binding)
                subject = Subject("v1", "Pod", pod.name, pod.uid, pod.namespace)
                note = f"Successfully assigned {pod.key} to {node}"
                events.append(Event(subject, NORMAL, "Scheduled", "Binding", note, time.time()))
            while events:
                event = events.popleft()
                body = event.body("shim-scheduler", "ceiling")
                await send(EVENTS.path(event.namespace), body, accept=metadata_only(PROTOBUF))

        await asyncio.gather(*(post() for _ in range(CONCURRENCY)))
        await asyncio.Event().wait()  # to be measured


async def discard_pods(kubeconfig):
    async with Client(load_credentials(kubeconfig)) as client:
        async for _ in pages(client, PODS):
            pass


if __name__ == "__main__":
    uvloop.run(bind_all(Path(sys.argv[-1])))
