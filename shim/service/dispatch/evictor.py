"""Carrying out a preemption. Evictions have a limit of their own, so a refusal never slows the binds."""

import asyncio
import logging
from collections.abc import Callable

from shim.cache.pod_info import NOMINATED, PodInfo
from shim.kube.errors import ApiError
from shim.planner.decisions import Preempt
from shim.service.dispatch.failures import FailureHandler
from shim.service.dispatch.removals import UnwantedError, evict_pod
from shim.service.handle import Handle
from shim.service.status.events import NORMAL, Subject

log = logging.getLogger(__name__)

_PLANS_AT_ONCE = 32


class Evictor:
    def __init__(self, handle: Handle, failures: FailureHandler) -> None:
        self._handle, self._failures = handle, failures
        self._turns = asyncio.Semaphore(_PLANS_AT_ONCE)

    async def preempt(self, plan: Preempt) -> None:
        handle, spared = self._handle, list(plan.victims)
        if not spared:
            return
        handle.metrics.preemptions.inc()
        handle.metrics.victims.observe(len(spared))

        def wanted() -> bool:
            return all(map(self._still_waits, plan.nominees))

        try:
            async with self._turns:
                await self._dry_run(spared, wanted)
                while spared:
                    await evict_pod(handle.writer, spared[0].pod, wanted)
                    self._announce(spared.pop(0), plan.nominees[0])
        except ApiError as error:
            message = f"preemption: an eviction was refused: {error.message or error}"
            await self._failures.after_failure(plan.nominees, message, also=spared)
        except UnwantedError:
            self._failures.at_once(spared)

    async def _dry_run(self, victims: list[PodInfo], wanted: Callable[[], bool]) -> None:
        """Ask first, so that one victim is not lost to a plan that a budget then stops."""
        budgets_of = self._handle.informers.snapshot().listers.budgets_of
        for victim in victims[1:]:
            if budgets_of(victim.pod):
                await evict_pod(self._handle.writer, victim.pod, wanted, dry_run=True)

    def _still_waits(self, nominee: PodInfo) -> bool:
        state = self._handle.informers.snapshot()
        now, info = state.pods.get(nominee.pod.uid), state.nodes.by_name.get(nominee.node)
        return bool(now and info and info.node and now.node == nominee.node and now.status is NOMINATED)

    def _announce(self, victim: PodInfo, nominee: PodInfo) -> None:
        log.info("Evicted %s from %s for %s", victim.pod.key, victim.node, nominee.pod.key)
        # By UID, as kube-scheduler has it: the victim's owner may have no right to the other pod's name.
        note = f"Preempted by pod {nominee.pod.uid} on node {victim.node}"
        self._handle.recorder.record(Subject.of(victim.pod), NORMAL, "Preempted", "Preempting", note)
