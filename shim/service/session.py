"""One period as leader. All its tasks end with it, and the next one starts from what the API server shows."""

import asyncio
import logging
import time
from functools import partial
from typing import assert_never

from shim.cache.pod_info import ASSUMED, REPLACED
from shim.framework.evaluator import NodeEvaluator
from shim.model.grouping import grouped
from shim.planner.decisions import (
    Bind,
    CreatePlaceholders,
    Decision,
    DeletePlaceholders,
    FailGang,
    GangWarning,
    Preempt,
    Wait,
)
from shim.planner.planner import Planner
from shim.service.dispatch.binder import Binder
from shim.service.dispatch.evictor import Evictor
from shim.service.dispatch.failures import FailureHandler
from shim.service.dispatch.placeholders import PlaceholderController
from shim.service.handle import Handle
from shim.service.loop import Loop, Observer
from shim.service.status.events import WARNING
from shim.service.status.kubelet_rejections import KubeletRejections
from shim.service.status.numa_reports import watch_reports
from shim.service.status.pod_groups import PodGroupStatuses
from shim.service.status.pods import PodStatuses
from shim.service.status.quota_warnings import QuotaWarnings
from shim.service.status.refresher import MessageRefresher
from shim.service.status.start_estimator import StartEstimator

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10.0
_FLUSH_SECONDS = 0.5


class _OverError(Exception):
    """Cancels what is left of the session's tasks."""


class LeaderSession:
    def __init__(self, handle: Handle, tasks: asyncio.TaskGroup) -> None:
        self._handle, self._tasks = handle, tasks
        self._planner = Planner(handle.profile)
        self._statuses = PodStatuses(handle.writer, handle.recorder, handle.informers.snapshot)
        self._refresher = MessageRefresher(self._planner, self._statuses)
        failures = FailureHandler(handle, self._statuses, self._planner.back_off)
        # The binder has its own evaluator, because the planner's may be in use in a thread.
        self._binder = Binder(handle, tasks, self._statuses, failures, NodeEvaluator(handle.profile))
        self._evictor, self._gangs = Evictor(handle, failures), PlaceholderController(handle)

    async def serve(self, stop: asyncio.Event) -> bool:
        handle, start = self._handle, self._tasks.create_task
        rejections, pod_groups = KubeletRejections(handle), PodGroupStatuses(handle)
        estimator = StartEstimator(handle, self._statuses)
        handle.metrics.bind_limit.set(self._binder.limit)
        await rejections.recall()
        handle.informers.context.mark_overdue(time.time())
        handle.informers.context.keep_vacancies(True)
        for work in (
            self._each_second(),
            self._statuses.run(),
            self._binder.releaser.run(),
            rejections.run(),
            pod_groups.run(),
            estimator.run(),
            watch_reports(handle),
        ):
            start(work)
        for queue in ("active", "unschedulable", "backoff", "gated"):
            handle.metrics.pending.labels(queue).set_function(partial(self._count, queue))
        writers = pod_groups, self._statuses, QuotaWarnings(handle.recorder), estimator
        observers: list[Observer] = [each.notice for each in (rejections, self._binder.give_way, *writers)]
        loop = start(
            Loop(handle, self._planner, self._binder.room, self._carry_out, observers, self._refresher.step).run()
        )
        await stop.wait()
        loop.cancel()
        log.info("Stopping, once the binds that are under way have ended")
        settled = await self._binder.drain(DRAIN_SECONDS)
        await handle.recorder.flush(_FLUSH_SECONDS)
        return settled

    async def _each_second(self) -> None:
        """What no event announces."""
        informers, starved = self._handle.informers, self._handle.metrics.starved
        degraded = self._handle.metrics.degraded
        while True:
            await asyncio.sleep(1)
            if informers.context.mark_overdue(time.time()):
                informers.changed.set()
            self._handle.metrics.bind_limit.set(self._binder.limit)
            queues = self._planner.requeuer.starved_queues(informers.snapshot())
            starved.clear()
            for queue in queues:
                starved.labels(queue).set(1)
            degraded.clear()
            for queue, gangs in self._planner.degraded_gangs(informers.snapshot(), time.time()).items():
                degraded.labels(queue).set(gangs)

    def _carry_out(self, decisions: list[Decision]) -> None:
        gangs = grouped((each.entry.gang, each) for each in decisions if isinstance(each, Bind) and each.with_gang)
        for decision in decisions:  # in the planned order, on which the predictions of CPUs depend
            match decision:
                case Bind(with_gang=True):
                    if members := gangs.pop(decision.entry.gang, None):
                        self._binder.submit(members)
                case Bind():
                    self._binder.submit([decision])
                case Wait():
                    self._handle.metrics.unschedulable.inc()
                    self._statuses.report(decision)
                    self._refresher.follow(decision.entry.pod, time.time())
                case Preempt():
                    self._tasks.create_task(self._evictor.preempt(decision))
                case CreatePlaceholders():
                    self._tasks.create_task(self._gangs.create(decision))
                case GangWarning(entry, why):
                    self._gangs.tell(entry, WARNING, why)
                case DeletePlaceholders() | FailGang():
                    self._tasks.create_task(self._gangs.release(decision))
                case _:
                    assert_never(decision)

    def _count(self, queue: str) -> int:
        return self._planner.queue.pending_counts(self._handle.informers.snapshot())[queue]


async def serve_session(handle: Handle, stop: asyncio.Event) -> bool:
    """Schedule until told to stop, and then finish the binds that are under way. False if some did not finish."""
    settled = False
    try:
        async with asyncio.TaskGroup() as tasks:
            settled = await LeaderSession(handle, tasks).serve(stop)
            raise _OverError
    except* _OverError:
        pass
    finally:
        handle.metrics.pending.clear()
        handle.metrics.topology_nodes.clear()
        handle.metrics.starved.clear()
        handle.metrics.degraded.clear()
        handle.informers.context.keep_vacancies(False)
        entries = handle.informers.snapshot().pods.values() if not stop.is_set() else ()
        handle.informers.forget(each.pod.uid for each in entries if each.evicting or each.status in (ASSUMED, REPLACED))
    return settled
