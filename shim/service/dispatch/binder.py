"""Carries out placements: the plugins' writes first, then a last check of the node, then the Binding.

An assumed pod stays charged until the watch shows it bound or gone, or until it is certain that it was not bound.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from itertools import count

from shim.cache.pod_info import ASSUMED, PodInfo
from shim.framework.evaluator import NodeEvaluator
from shim.framework.writes import PreBind, PreBindError
from shim.kube.errors import ApiError
from shim.kube.protobuf import PROTOBUF, encode
from shim.kube.retry import FAILURES, Backoff, is_transient, may_have_applied
from shim.model.pod import decode_pod
from shim.planner.decisions import Bind
from shim.planner.recheck import pre_bind_check
from shim.planner.status.remarks import remarks_on
from shim.service.background import in_portions
from shim.service.dispatch.bind_order import NodeBindOrder, Ticket
from shim.service.dispatch.failures import FailureHandler
from shim.service.dispatch.give_way import GiveWay
from shim.service.dispatch.pre_bind import run_pre_bind
from shim.service.dispatch.releases import Releaser
from shim.service.dispatch.removals import delete_pod
from shim.service.dispatch.updates import Updater
from shim.service.handle import Handle
from shim.service.slots import Slots
from shim.service.status.events import NORMAL, WARNING, Subject
from shim.service.status.pods import PodStatuses
from shim.service.tenant_log import TenantLog
from shim.service.writer import pod_path, until

log = logging.getLogger(__name__)

CONCURRENCY = 96
BACKLOG = 128
"""Planning further ahead would only let decisions go stale, and keep urgent pods behind them."""

_VACATE_SECONDS = 60.0
_QUIET_TRIES = 6
"""About a second of failures, after which the pod's owner is told."""


class _StalePlanError(Exception):
    """The plan no longer holds. Nothing was sent."""


class _FailedError(Exception):
    """The pod was certainly not bound to its node."""


def binding_body(name: str, uid: str, node: str, annotations: dict[str, str]) -> bytes:
    entries = [{"key": key, "value": value} for key, value in annotations.items()]
    return encode("v1", "Binding", metadata={"name": name, "uid": uid, "annotations": entries}, target={"name": node})


class Binder:
    def __init__(
        self,
        handle: Handle,
        tasks: asyncio.TaskGroup,
        statuses: PodStatuses,
        failures: FailureHandler,
        evaluator: NodeEvaluator,
    ) -> None:
        self._handle, self._tasks, self._evaluator = handle, tasks, evaluator
        self._statuses, self._failures = statuses, failures
        self._snapshot = handle.informers.snapshot
        self._slots = Slots(CONCURRENCY, gives_way=handle.writer.precedence.others_are_binding)
        self._order = NodeBindOrder(handle.informers.snapshot)
        self._log, self.give_way = TenantLog(log), GiveWay(self._snapshot, evaluator)
        self._updater, self.releaser = Updater(handle.writer, self._slots), Releaser(handle, tasks)
        self._under_way = 0
        """Submissions that a stop waits for: all but those that wait for volumes, or for devices to be attached."""
        self._full = self._draining = False
        handle.writer.precedence.binds_are_queued = lambda namespace: self._slots.waiting_in(namespace) > 0

    @property
    def limit(self) -> int:
        return self._slots.lowest_limit()

    def room(self, ready_in_any: Callable[[Callable[[str], bool]], bool]) -> int:
        """How many more binds it accepts. After an answer of none, the loop is woken when half a backlog has gone.

        One namespace's backlog stops no other: `ready_in_any` says whether one that passes a test has a pod to plan.
        """
        self._full = self._slots.waiting >= BACKLOG
        if not self._full:
            return BACKLOG - self._slots.waiting
        return BACKLOG // 2 if ready_in_any(self._has_short_backlog) else 0

    def submit(self, binds: list[Bind]) -> None:
        """One pod, or the members of a gang."""
        tickets = [self._order.join(bind.entry) for bind in binds]  # now, so that no later pod overtakes them
        if any(bind.replaces or self._pre_binds(bind.entry) for bind in binds):
            self._tasks.create_task(self._prepare(binds, tickets, time.monotonic()))
        else:
            self._dispatch([bind.entry for bind in binds], tickets, time.monotonic())

    async def drain(self, seconds: float) -> bool:
        """Finish what is under way, and begin nothing else. False if a binding may still reach the API server."""
        self._draining = True
        return await until(lambda: not self._under_way, seconds)

    def _dispatch(self, entries: list[PodInfo], tickets: list[Ticket | None], began: float) -> None:
        self._under_way += 1
        self._handle.writer.precedence.note_bind(entries[0].pod.namespace)
        self._tasks.create_task(self._bind_all(entries, tickets, began))

    async def _bind_all(self, entries: list[PodInfo], tickets: list[Ticket | None], began: float) -> None:
        try:
            await self.give_way.wait(entry.node for entry in entries)
            if len(entries) == 1:
                await self._bind(entries[0], tickets[0], began)
            elif await self._all_can_begin(entries, tickets):
                # In the session's task group: a nested one would outlive it, and could not start a failure's task.
                members = in_portions(zip(entries, tickets, strict=True))
                await asyncio.wait([self._tasks.create_task(self._bind(e, t, began)) async for e, t in members])
        finally:
            self._under_way -= 1

    async def _prepare(self, binds: list[Bind], tickets: list[Ticket | None], began: float) -> None:
        entries = [bind.entry for bind in binds]
        brief = all(writes.brief for entry in entries for writes in self._pre_binds(entry).values())
        for entry in () if brief else entries:
            self._statuses.nominate(entry)
        self._under_way += brief
        try:
            async with asyncio.TaskGroup() as members:
                steps = [members.create_task(self._before_binding(bind)) async for bind in in_portions(binds)]
        finally:
            self._under_way -= brief
        if problem := next(filter(None, (each.result() for each in steps)), ""):
            self._order.leave(*tickets)
            await self.releaser.roll_back(entries)
            placeholders = [bind.replaces for bind in binds if bind.replaces]
            await self._failures.after_failure(entries, problem, also=placeholders)
        elif brief or not self._draining:
            self._dispatch(entries, tickets, began)
        else:
            self._order.leave(*tickets)

    def _pre_binds(self, entry: PodInfo) -> dict[str, PreBind]:
        plugins = self._handle.profile.pre_binding
        return {plugin.name: writes for plugin in plugins if (writes := plugin.pre_bind(entry))}

    async def _before_binding(self, bind: Bind) -> str:
        """What went wrong, if anything. The placeholder keeps the room while volumes bind, then frees devices."""
        handle, placeholder, writes = self._handle, bind.replaces, self._pre_binds(bind.entry)
        uid = placeholder.pod.uid if placeholder else ""
        later = {name: each for name, each in writes.items() if uid and each.needs_gone(self._snapshot(), uid)}

        def is_vacated() -> bool:
            state = self._snapshot()
            return uid not in state.pods and not any(each.needs_gone(state, uid) for each in later.values())

        async def write(names: Iterable[str]) -> None:
            for name in names:
                await run_pre_bind(self._updater, name, writes[name], bind.entry, self._snapshot, handle.volume_seconds)

        try:
            await write(name for name in writes if name not in later)
            if placeholder:
                await delete_pod(handle.writer, placeholder.pod)
                if not await until(is_vacated, _VACATE_SECONDS):
                    return f"placeholder {placeholder.pod.name} has not left its node"
            await write(later)
        except (PreBindError, ApiError) as error:
            return str(error)
        return ""

    async def _all_can_begin(self, entries: list[PodInfo], tickets: list[Ticket | None]) -> bool:
        try:
            # In a slot, so that this is the last thing before the first bind.
            async with self._slots.of(namespace := entries[0].pod.namespace):
                self._ask_for_more(namespace)
                async for entry in in_portions(entries):
                    self._check(entry)
        except _StalePlanError as why:
            self._tasks.create_task(self._failures.replan(entries, str(why)))
            self._order.leave(*tickets)
            return False
        return True

    async def _bind(self, entry: PodInfo, ticket: Ticket | None, began: float) -> None:
        try:
            try:
                if ticket:
                    await self._order.await_turn(ticket)
                await self._statuses.cancel_pending(entry.pod)
                await self._post(entry)
            finally:
                self._order.leave(ticket)
        except _StalePlanError as why:
            self._tasks.create_task(self._failures.replan([entry], str(why)))
        except _FailedError as why:
            self._tasks.create_task(self._failures.after_failure([entry], str(why)))
        else:
            self._record_success(entry, began)

    async def _post(self, entry: PodInfo) -> None:
        in_doubt, binding, backoff = False, None, Backoff()
        writer, namespace = self._handle.writer, entry.pod.namespace
        for tries in count(1):
            try:
                async with self._slots.of(namespace):
                    self._ask_for_more(namespace)
                    if not in_doubt:
                        self._check(entry)
                        binding = self._binding(entry)
                    await writer.once(namespace, "POST", pod_path(entry.pod, "binding"), binding, PROTOBUF, PROTOBUF)
                return
            except FAILURES as error:
                in_doubt = in_doubt or may_have_applied(error)
                if isinstance(error, ApiError):
                    if not is_transient(error) and await self._is_bound(entry, error, in_doubt):
                        return
                    if tries == _QUIET_TRIES:
                        self._warn_of_retries(entry, error)
                await writer.before_retry(namespace, backoff, error, lambda: self._is_unbound(entry))
            known = self._snapshot().pods.get(entry.pod.uid)
            if known and known.pod.node == entry.node:
                return
            if known is None or known.pod.node:
                raise _StalePlanError("it is gone, or bound elsewhere")

    def _is_unbound(self, entry: PodInfo) -> bool:
        known = self._snapshot().pods.get(entry.pod.uid)
        return known is not None and not known.pod.node

    def _has_short_backlog(self, namespace: str) -> bool:
        return self._slots.waiting_in(namespace) <= BACKLOG // 2

    def _ask_for_more(self, namespace: str) -> None:
        if self._full and self._has_short_backlog(namespace):
            self._full = False
            self._handle.informers.changed.set()

    def _warn_of_retries(self, entry: PodInfo, error: ApiError) -> None:
        note = f"binding to {entry.node} keeps failing, and is being repeated: {error.message or error}"
        self._log.warning(entry.pod.namespace, "Pod %s: %s", entry.pod.key, note)
        self._handle.recorder.record(Subject.of(entry.pod), WARNING, "FailedScheduling", "Binding", note)

    async def _is_bound(self, entry: PodInfo, error: ApiError, in_doubt: bool) -> bool:
        """Whether the pod is bound although the Binding was refused. False if it is worth another try."""
        if error.status == 409 or in_doubt:
            try:
                raw = await self._handle.writer.read(entry.pod)
            except ApiError:
                return False
            pod = decode_pod(raw) if raw else None
            if pod and pod.node == entry.node:
                return True
            if pod is None or pod.node or pod.deleting:
                raise _FailedError("")
            if error.status == 409:
                return False
        raise _FailedError("" if error.status == 404 else f"binding rejected: {error.message or error}")

    def _check(self, entry: PodInfo) -> None:
        """Checks the pod and its node once more, just before the Binding is sent."""
        state = self._snapshot()
        now = state.pods.get(entry.pod.uid)
        if now is None or now.status is not ASSUMED or now.pod.deleting:
            raise _StalePlanError("it is gone, or bound already")
        if why := pre_bind_check(self._evaluator, state, now):
            raise _StalePlanError(why)

    def _binding(self, entry: PodInfo) -> bytes:
        state, pod = self._snapshot(), entry.pod
        notes = self._handle.profile.binding_annotations(state, state.pods[pod.uid])
        return binding_body(pod.name, pod.uid, entry.node, notes)

    def _record_success(self, entry: PodInfo, began: float) -> None:
        metrics, recorder, pod = self._handle.metrics, self._handle.recorder, entry.pod
        log.debug("Bound %s to %s", pod.key, entry.node)
        metrics.scheduled.inc()
        metrics.attempt_seconds.observe(time.monotonic() - began)
        state = self._snapshot()
        app = state.quotas.apps.get(state.pods.get(pod.uid, entry).app)  # a pod that is gone may have been its last
        metrics.observe_wait(state.quotas.config, app.queue.path if app else "", max(time.time() - pod.created, 0))
        note = f"Successfully assigned {pod.key} to {entry.node}"
        recorder.record(Subject.of(pod), NORMAL, "Scheduled", "Binding", note)
        for reason, remark in remarks_on(state, entry):
            recorder.record(Subject.of(pod), WARNING, reason, "Scheduling", remark)
