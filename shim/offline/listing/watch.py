"""`--watch`: one list and one watch for each kind, and the scenario again after each burst of changes."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from shim.cache.event_handlers import observe
from shim.kube import informer
from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.kube.informer import Informer
from shim.kube.listing import list_all
from shim.kube.watching import metadata
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.resources import CONFIG_MAPS, PODS, Resource
from shim.offline.build_scenario import scenario_of
from shim.offline.cluster_objects import Inventory
from shim.offline.live_source import count_objects, read_live
from shim.offline.question import Question
from shim.offline.reading.kinds import known_kinds
from shim.offline.scenario import Scenario

_PAUSE_SECONDS = 0.2
_REST_PER_WORK = 3
"""A busy cluster must not keep a terminal's CPU busy."""


class _Object(NamedTuple):
    key: str
    uid: str
    raw: bytes


async def follow(client: Client, question: Question, warn: Callable[[str], None]) -> AsyncGenerator[Scenario, None]:
    informer.log.setLevel(logging.ERROR)  # it would report a lost server once for each kind
    changes, readable = list[Change](), list[Resource]()

    async def try_kind(client: Client, resource: Resource) -> list[msgspec.Raw]:
        # A role may grant a ConfigMap only by name, which takes the list's own field selector.
        await (list_all if resource.key == CONFIG_MAPS.key else count_objects)(client, resource)
        readable.append(resource)
        return []

    inventory = await read_live(
        client, try_kind, question.scope, question.config_maps or None, question.scheduler_names
    )
    informers = [Informer(client, resource, _undecoded, changes.extend) for resource in readable]
    tasks = {each: asyncio.create_task(each.run()) for each in informers}
    scenario, health = None, _Health(tasks, warn)
    try:
        while True:
            health.check()
            began = time.process_time()
            if all(each.synced.is_set() for each in informers) and (changes or scenario is None):
                scenario = _after(changes, scenario, question, inventory)
                changes.clear()
                yield scenario
            await asyncio.sleep(max(_PAUSE_SECONDS, (time.process_time() - began) * _REST_PER_WORK))
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)


class _Health:
    """Says when the rows may be old, and when they are fresh again."""

    def __init__(self, tasks: dict[Informer, asyncio.Task[None]], warn: Callable[[str], None]) -> None:
        self._tasks, self._warn = tasks, warn
        self._followed, self._lost = list(tasks), False

    def check(self) -> None:
        for each in list(self._followed):
            if isinstance(error := each.error, ApiError) and error.status == 403:
                if each.resource.key == PODS.key or not each.synced.is_set():
                    raise UserError(f"cannot watch {each.resource.plural}: {error}")
                self._warn(f"cannot watch {each.resource.plural} (403 {error.reason}), so their changes are missed")
                self._tasks[each].cancel()
                self._followed.remove(each)
        failure = next((each.error for each in self._followed if each.error), None)
        if bool(failure) != self._lost:
            self._warn(f"the rows may be old: {failure}" if failure else "the API server answers again")
            self._lost = bool(failure)


def _undecoded(raw: msgspec.Raw) -> _Object:
    found = metadata(raw)
    return _Object(found.key, found.uid, bytes(raw))


def _after(changes: list[Change], scenario: Scenario | None, question: Question, inventory: Inventory) -> Scenario:
    """The inventory is kept up as well, because other queues or settings take a new state."""
    inventory.taken = time.time()
    for change in changes:
        kind, (namespace, _, name) = known_kinds()[change.kind], change.key.rpartition("/")
        if found := change.value_as(_Object):
            inventory.add_raw(kind.name, namespace, name, found.raw)
        else:
            body = {"apiVersion": kind.resource.api_version, "kind": kind.resource.kind}
            inventory.remove(body | {"metadata": {"namespace": namespace, "name": name}})
    if scenario is None or any(change.kind == CONFIG_MAPS.key for change in changes):
        return scenario_of(question, inventory)
    decoders = {resource.key: decoder.decode for resource, decoder in scenario.profile.kinds.items()}
    scenario.state = scenario.state.fork()
    for change in changes:
        with suppress(msgspec.DecodeError, ValueError):  # as in the scheduler, its last readable state stays
            value = (found := change.value_as(_Object)) and decoders[change.kind](found.raw)
            observe(scenario.state, Change(change.kind, change.key, change.uid, value))
    return scenario
