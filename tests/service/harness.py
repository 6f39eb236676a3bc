"""The service between a cache that the test feeds and a server that the test answers, so that it sets every order."""

import asyncio
import time

from shim.framework.settings import Settings
from shim.service.handle import Handle
from shim.service.informers import Informers
from shim.service.metrics import Metrics
from shim.service.options import Options
from shim.service.session import serve_session
from shim.service.writer import Writer
from tests.cluster import Cluster
from tests.kube.running import start
from tests.kube.server import Server


class Notes(list):
    """In place of the recorder: each event's object, reason and note."""

    def record(self, subject, kind, reason, action, note):
        self.append((subject.name, reason, note))

    async def flush(self, seconds):
        pass

    def about(self, name, reason):
        return [note for subject, its_reason, note in self if (subject, its_reason) == (name, reason)]


class Harness(Cluster):
    """An async context manager. Changing it is what a watch would do."""

    handle = None

    async def __aenter__(self):
        self.now = time.time()
        self.server, self.events, self.stop = await Server().__aenter__(), Notes(), asyncio.Event()
        self._unclaimed = []
        client, metrics = self.server.client, Metrics("shim-scheduler")
        options = Options(("shim-scheduler",), "default", (), None, Settings(), "", False, None, 15, "me", 0)
        informers, writer = Informers(client, self.context, self.profile.kinds), Writer(client, metrics)
        self.handle = Handle(options, informers, writer, self.events, metrics, self.profile, 600, "")
        return self

    async def __aexit__(self, *_):
        await self.server.__aexit__()
        self.check()

    def lead(self, *objects):
        self.add(*objects)
        self.session = start(serve_session(self.handle, self.stop))

    def publish(self, changes):
        super().publish(changes)
        if self.handle:
            self.handle.informers.changed.set()

    async def next(self, ending):
        """The earliest request whose path ends so. Others stay unanswered, to be asked for later."""
        while not (found := self.unanswered(ending)):
            self._unclaimed.append(await self.server.next())
        self._unclaimed.remove(found[0])
        return found[0]

    def unanswered(self, ending):
        while not self.server.pending.empty():
            self._unclaimed.append(self.server.pending.get_nowait())
        return [each for each in self._unclaimed if each.path.endswith(ending)]

    async def list_no_failed_pods(self):
        """Where a node has a topology report, a new leader first asks which pods the kubelets have rejected."""
        (await self.next("/pods")).page()

    async def bind(self, name):
        """Accept the pod's binding, and show it on the watch. Returns the node."""
        request = await self.next(f"/{name}/binding")
        request.reply(status=201)
        binding = request.json()
        self.patch(name, spec={"nodeName": binding["target"]["name"]}, metadata=binding["metadata"])
        return binding["target"]["name"]

    async def told(self, name):
        """Accept a write of the pod's status, and return its `REASON: MESSAGE`."""
        request = await self.next(f"/{name}/status")
        request.reply()
        (condition,) = request.json()["status"]["conditions"]
        return f"{condition['reason']}: {condition['message']}"

    async def settle(self):
        """Time for a request that must not come. A slow machine can only hide one, never fail a test."""
        await asyncio.sleep(0.15)

    def metric(self, name, **labels):
        return self.handle.metrics.registry.get_sample_value(name, labels)
