"""`shim run`, from the first request to the last."""

import asyncio
import logging
import signal
import socket
import time
import uuid

from shim.cache.context import Context
from shim.cache.state import State
from shim.kube.borrowed_credentials import BorrowedCredentials
from shim.kube.client import Client
from shim.kube.credentials import Credentials
from shim.kube.election import Elector
from shim.kube.informer import Informer
from shim.model.errors import UserError
from shim.runtime.profile import ownership_from, profile_from
from shim.runtime.serving import serve
from shim.service.config import Configuration
from shim.service.endpoints import Endpoints
from shim.service.handle import Handle
from shim.service.informers import Informers
from shim.service.leadership import Leadership, first_of
from shim.service.loop_thread import Heartbeat, LoopThread
from shim.service.memory import return_freed_memory
from shim.service.metrics import Metrics
from shim.service.options import Options
from shim.service.status.events import Recorder
from shim.service.usage import UsageKeeper
from shim.service.writer import Writer

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """Cancels the informers and the rest."""


class Server:
    def __init__(self, client: Client, lease_client: Client, lease_loop: LoopThread, options: Options) -> None:
        self._client, self._lease_loop, self._options = client, lease_loop, options
        self._heartbeat = Heartbeat()
        self._metrics = Metrics(options.scheduler_names[0])
        self._stop = asyncio.Event()
        self._identity = f"{options.own_pod or socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._endpoints = Endpoints(self._metrics, options.open_api, self._heartbeat)
        self._elector = None
        if options.lease:
            seconds = options.lease_seconds
            timing = seconds, seconds * 2 / 3, seconds * 2 / 15
            self._elector = Elector(
                lease_client, options.namespace, options.lease, self._identity, *timing, options.record
            )
        self._leadership: Leadership | None = None
        self._usage: UsageKeeper | None = None

    async def run(self) -> None:
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, self._stop.set)
        try:
            async with (
                LoopThread() as web_loop,
                web_loop.within(serve("requests", self._endpoints.app, self._options.listen)),
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(self._heartbeat.run())
                await first_of(self._start(tasks), self._stop.wait())
                if self._leadership and self._usage and not self._stop.is_set():
                    await self._leadership.serve()
                    await self._usage.save()
                raise _StoppedError
        except* _StoppedError:
            log.info("Stopped")
        except* UserError as errors:
            raise errors.exceptions[0] from None
        finally:
            if self._leadership:
                await self._leadership.resign()

    async def _start(self, tasks: asyncio.TaskGroup) -> None:
        began, configuration = time.monotonic(), Configuration(self._client, self._options)
        queues = await configuration.start(tasks)
        handle = self._open_handle(configuration)
        handle.informers.configure(queues)
        self._leadership = leadership = Leadership(
            handle, self._elector, self._stop, self._heartbeat, self._lease_loop.run
        )
        for work in (leadership.campaign(), handle.recorder.run()):
            tasks.create_task(work)
        await handle.informers.follow_the_rest(tasks)
        await leadership.before_first_list()
        await handle.informers.follow_pods(tasks)
        configuration.catch_up(handle)
        namespace, name = self._options.namespace, self._options.scheduler_names[0]
        self._usage = UsageKeeper(self._client, handle.informers.context, namespace, name)
        await self._usage.restore()
        tasks.create_task(self._usage.run())
        tasks.create_task(configuration.follow(handle))
        tasks.create_task(return_freed_memory(lambda: len(handle.informers.snapshot().pods)))
        tasks.create_task(self._endpoints.history.run(handle))
        self._publish_sizes(handle.informers, [*handle.informers.by_kind.values(), *configuration.informers])
        self._endpoints.handle, state = handle, handle.informers.snapshot()
        log.info("Ready after %.1f s: %d nodes, %d pods", time.monotonic() - began, state.nodes.count, len(state.pods))

    def _open_handle(self, configuration: Configuration) -> Handle:
        options, settings, writer = self._options, configuration.settings, Writer(self._client, self._metrics)
        ownership = ownership_from(options.scheduler_names, settings, options.trust_user_info)
        if not ownership.trusts_user_info:
            log.info("A pod's user is its service account. Where a webhook guards user.info, give --trust-user-info")
        profile = profile_from(options.planner, settings)
        return Handle(
            options=options,
            informers=Informers(self._client, Context(State(profile, ownership)), profile.kinds),
            writer=writer,
            recorder=Recorder(writer, self._metrics, options.scheduler_names[0], self._identity),
            metrics=self._metrics,
            profile=profile,
            volume_seconds=settings.volume_bind_timeout,
            cluster_id=settings.cluster_id,
        )

    def _publish_sizes(self, informers: Informers, each_kind: list[Informer]) -> None:
        size = self._metrics.cache_size.labels
        size("nodes").set_function(lambda: informers.snapshot().nodes.count)
        size("pods").set_function(lambda: len(informers.snapshot().pods) - len(informers.snapshot().pending))
        for informer in informers.by_kind.values():
            self._metrics.track(informer)
        self._metrics.failing_informers.set_function(lambda: sum(each.error is not None for each in each_kind))


async def run(credentials: Credentials, options: Options) -> None:
    async with (
        Client(credentials) as client,
        LoopThread() as lease_loop,
        lease_loop.within(Client(BorrowedCredentials(credentials))) as lease_client,
    ):
        await Server(client, lease_client, lease_loop, options).run()
