"""Fresh control planes that all start with the same objects. Copying etcd's files is quicker than creating them."""

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvloop

from e2e.bench.contest import cpu_seconds
from e2e.support.cluster import Sandbox
from shim.kube.client import Client
from shim.kube.credentials import load_credentials


class Prepared(Sandbox):
    def __init__(self, data):
        super().__init__()
        self._data = data

    def cpu_seconds(self):
        """Of the API server and etcd together."""
        return sum(map(cpu_seconds, self._control_plane.values()))

    def save(self):
        self.stop_apiserver()
        etcd = self._control_plane["etcd"]
        os.kill(etcd.pid, signal.SIGTERM)  # it writes out what it has only in memory
        etcd.wait()
        shutil.move(self.folder / "etcd", self._data)

    def _start_etcd(self, program):
        if self._data.exists():
            shutil.copytree(self._data, self.folder / "etcd")
        super()._start_etcd(program)


@contextmanager
def prepared(*batches):
    """Creates each batch of objects in turn, and gives a function that makes a sandbox with them all."""
    with tempfile.TemporaryDirectory(prefix="shim-bench-") as folder:
        sandbox = partial(Prepared, Path(folder, "etcd"))
        with sandbox() as first:
            for batch in batches:
                create_quickly(first, batch)
            first.save()
        yield sandbox


def create_quickly(sandbox, objects):
    """In no particular order. Only a node keeps its status."""
    objects = iter(objects)

    async def create(client):
        for each in objects:
            path = sandbox.api.resource(each["kind"]).path(each["metadata"].get("namespace", "default"))
            await client.request("POST", path, each, timeout=120)

    async def create_all():
        async with Client(load_credentials(sandbox.kubeconfig)) as client:
            await asyncio.gather(*(create(client) for _ in range(64)))

    uvloop.run(create_all())
