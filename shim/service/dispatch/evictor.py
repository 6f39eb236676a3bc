"""Carrying out a preemption. Evictions have a limit of their own, so a refusal never slows the binds."""

import logging
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from shim.cache.pod_info import NOMINATED, GangKey, PodInfo
from shim.framework.gang import Disruption
from shim.kube.errors import ApiError
from shim.model.grouping import grouped
from shim.planner.decisions import Eviction, Preempt
from shim.planner.eviction_record import EvictionRecord
from shim.service.dispatch.failures import FailureHandler
from shim.service.dispatch.removals import evict_pod, is_budget_refusal, preempt_pod
from shim.service.handle import Handle
from shim.service.slots import Slots
from shim.service.status.events import NORMAL, Subject
from shim.service.writer import UnwantedError, always

log = logging.getLogger(__name__)

_PLANS_AT_ONCE = 32


class Evictor:
    def __init__(self, handle: Handle, failures: FailureHandler) -> None:
        self._handle, self._failures = handle, failures
        self._turns = Slots(_PLANS_AT_ONCE)

    async def preempt(self, plan: Preempt) -> None:
        handle, spared = self._handle, list(plan.evictions)
        if not spared:
            return
        handle.metrics.preemptions.inc()
        handle.metrics.victims.observe(len(spared))

        def wanted() -> bool:
            return all(map(self._still_waits, plan.nominees))

        whole, begun = self._whole_gangs(plan.victims), set[GangKey | None]()
        try:
            async with self._turns.of(spared[0].victim.pod.namespace):
                await self._dry_run(spared, wanted)
                while spared:
                    # The first member's room may be all that the nominee needs, but the rest cannot work without it.
                    gang = whole.get(spared[0].victim.pod.uid)
                    record = await self._evict(spared[0], always if gang and gang in begun else wanted)
                    begun.add(gang)
                    self._announce(spared.pop(0).victim, replace(record, at=time.time()))
        except ApiError as error:
            message = f"preemption: an eviction was refused: {error.message or error}"
            await self._failures.after_failure(plan.nominees, message, also=[each.victim for each in spared])
        except UnwantedError:
            self._failures.at_once([each.victim for each in spared])

    def _whole_gangs(self, victims: Iterable[PodInfo]) -> dict[str, GangKey]:
        """By UID, the gang of each victim that goes together with all its members."""
        profile, state, found = self._handle.profile, self._handle.informers.snapshot(), dict[str, GangKey]()
        keys = ((each.gang or profile.gang_of(each.pod, "", native_only=True), each.pod.uid) for each in victims)
        for key, uids in grouped(keys).items():
            gang = profile.read_gang(state, key) if key else None
            if gang and (gang.minimum or gang.fault) and gang.disruption is not Disruption.SINGLE and not gang.placed:
                found |= dict.fromkeys(uids, gang.key)
        return found

    async def _dry_run(self, evictions: list[Eviction], wanted: Callable[[], bool]) -> None:
        """Ask first, so that one victim is not lost to a plan that a budget then stops."""
        budgets_of = self._handle.informers.snapshot().listers.budgets_of
        for each in evictions[1:]:
            if budgets_of(each.victim.pod) and not each.breaks_budget:
                await evict_pod(self._handle.writer, each.victim.pod, wanted, dry_run=True)

    async def _evict(self, eviction: Eviction, wanted: Callable[[], bool]) -> EvictionRecord:
        """Only the API server knows whether a budget has to be broken."""
        try:
            await evict_pod(self._handle.writer, eviction.victim.pod, wanted, grace_seconds=eviction.grace_seconds)
        except ApiError as error:
            if not (eviction.breaks_budget and is_budget_refusal(error)):
                raise
            broken = "preemption.budgets: best-effort breaks its disruption budget"
            record = replace(eviction.record, because=f"{eviction.record.because}; {broken}")
            await preempt_pod(self._handle.writer, eviction.victim.pod, record.note, eviction.grace_seconds)
            return record
        return eviction.record

    def _still_waits(self, nominee: PodInfo) -> bool:
        state = self._handle.informers.snapshot()
        now, info = state.pods.get(nominee.pod.uid), state.nodes.by_name.get(nominee.node)
        return bool(now and info and info.node and now.node == nominee.node and now.status is NOMINATED)

    def _announce(self, victim: PodInfo, record: EvictionRecord) -> None:
        log.info("%s", record.note)
        self._handle.recorder.record(Subject.of(victim.pod), NORMAL, "Preempted", "Preempting", record.note)
        self._handle.metrics.count_eviction(self._handle.informers.snapshot().quotas.config, record)
        self._handle.evictions.append(record)
