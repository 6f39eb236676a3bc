"""One term as leader. All its work ends with it, and the next term starts again from what the API server shows."""

import asyncio
import logging
from collections import defaultdict
from functools import partial

from shim.cache.entry import ASSUMED, REPLACED
from shim.planner.decisions import Bind, CreatePlaceholders, Decision, GiveUp, Preempt, Wait
from shim.planner.judge import Judge
from shim.planner.planner import Planner
from shim.scoring.allocation import Spreading
from shim.service.binder import Binder
from shim.service.events import WARNING
from shim.service.evictor import Evictor
from shim.service.gangs import GangKeeper
from shim.service.loop import Loop, Observer
from shim.service.namespaces import QuotaWarnings
from shim.service.office import Office
from shim.service.pod_groups import PodGroupStatuses
from shim.service.refusals import Refusals
from shim.service.reports import watch_reports
from shim.service.retreat import Retreat
from shim.service.statuses import Statuses

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10.0
_FLUSH_SECONDS = 0.5


class _OverError(Exception):
    """Cancels what is left of the term's tasks."""


class Term:
    def __init__(self, office: Office, tasks: asyncio.TaskGroup) -> None:
        self._office, self._tasks = office, tasks
        self._planner = Planner(office.planning)
        self._statuses = Statuses(office.writer, office.recorder, office.feed.snapshot)
        retreat = Retreat(office.feed, self._statuses, office.metrics, self._planner.rest)
        # The planner's own judge may be at work in a thread.
        self._binder = Binder(office, tasks, self._statuses, retreat, Judge(office.planning.nodes, Spreading()))
        self._evictor, self._gangs = Evictor(office, retreat), GangKeeper(office)

    async def serve(self, stop: asyncio.Event) -> bool:
        office, start = self._office, self._tasks.create_task
        refusals, pod_groups = Refusals(office), PodGroupStatuses(office)
        for work in (self._statuses.run(), refusals.run(), pod_groups.run(), watch_reports(office)):
            start(work)
        self._publish_census()
        observers: list[Observer] = [refusals.notice, pod_groups.notice, QuotaWarnings(office.recorder).notice]
        loop = start(Loop(office, self._planner, self._binder.room, self._carry_out, observers).run())
        await stop.wait()
        loop.cancel()
        log.info("Stopping, once the binds that are under way have ended")
        settled = await self._binder.drain(DRAIN_SECONDS)
        await office.recorder.flush(_FLUSH_SECONDS)
        return settled

    def _carry_out(self, decisions: list[Decision]) -> None:
        gangs: dict[str, list[Bind]] = defaultdict(list)
        for decision in decisions:
            if isinstance(decision, Bind) and decision.with_gang:
                gangs[decision.entry.gang].append(decision)
        for decision in decisions:  # in the planned order, on which the predictions of CPUs depend
            match decision:
                case Bind(with_gang=True):
                    if members := gangs.pop(decision.entry.gang, None):
                        self._binder.submit(members)
                case Bind():
                    self._binder.submit([decision])
                case Wait():
                    self._office.metrics.unschedulable.inc()
                    self._statuses.report(decision)
                case Preempt():
                    self._tasks.create_task(self._evictor.preempt(decision))
                case CreatePlaceholders():
                    self._tasks.create_task(self._gangs.create(decision))
                case GiveUp(entry, why):
                    self._gangs.tell(entry, WARNING, why)
                case _:
                    self._tasks.create_task(self._gangs.release(decision))

    def _publish_census(self) -> None:
        for queue in ("active", "unschedulable", "backoff", "gated"):
            self._office.metrics.pending.labels(queue).set_function(partial(self._count, queue))

    def _count(self, queue: str) -> int:
        return self._planner.census(self._office.feed.snapshot())[queue]


async def serve_term(office: Office, stop: asyncio.Event) -> bool:
    """Schedule until told to stop, and then finish the binds that are under way. False if some did not finish."""
    settled = False
    try:
        async with asyncio.TaskGroup() as tasks:
            settled = await Term(office, tasks).serve(stop)
            raise _OverError
    except* _OverError:
        pass
    finally:
        office.metrics.pending.clear()
        office.metrics.topology_nodes.clear()
        entries = office.feed.snapshot().pods.values() if not stop.is_set() else ()
        office.feed.forget(each.pod.uid for each in entries if each.doomed or each.status in (ASSUMED, REPLACED))
    return settled
