"""YuniKorn's REST routes, `/ws/v1`. Each is a function of a ClusterSummary and the request's parameters."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from shim.cache.application import App
from shim.cache.audit import discrepancies
from shim.cache.state import State
from shim.model.text import decode_text
from shim.queues.loading import load_queues
from shim.queues.paths import ROOT
from shim.queues.reading.document import read_documents
from shim.service.handle import Handle
from shim.service.web import yunikorn_records as records
from shim.service.web.history.keeper import HistoryKeeper
from shim.service.web.replies import encode, json_array, json_reply
from shim.service.web.throttle import Latest, ReadThrottle
from shim.service.web.yunikorn_history import HistoryRoutes
from shim.service.web.yunikorn_records import PARTITION, Record
from shim.service.web.yunikorn_usage import Kind, usage_records
from shim.views.summary import REJECTED, ClusterSummary, QueueSummary

T = TypeVar("T")
Given = Mapping[str, str]
Answer = Callable[[ClusterSummary, Given], Record | Iterable[Record]]

_IN_PARTITION = "/ws/v1/partition/{partition}"
_ACTIVE_STATES = ("new", "accepted", "running", "completing", "failing", "resuming")
_MOST_FINDINGS = 20


class YuniKornRoutes:
    def __init__(self, handle: Callable[[], Handle], history: HistoryKeeper) -> None:
        self._handle, self._started, self._health = handle, time.time(), Latest(_health)
        self._throttle = ReadThrottle(lambda: ClusterSummary(handle().informers.snapshot()))
        self._history = HistoryRoutes(history, self._throttle)

    def routes(self) -> list[web.RouteDef]:
        answers: dict[str, Answer] = {"/ws/v1/clusters": self._clusters, "/ws/v1/partitions": self._partitions}
        answers |= {_IN_PARTITION + path: answer for path, answer in _PARTITION_ANSWERS.items()}
        return [
            *(web.get(path, self._handler(answer)) for path, answer in answers.items()),
            *self._history.routes(),
            web.get("/ws/v1/config", self._config),
            web.get("/ws/v1/scheduler/healthcheck", self._check_health),
            web.post("/ws/v1/validate-conf", self._validate),
        ]

    def _handler(self, answer: Answer) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            if request.match_info.get("partition", PARTITION).lower() != PARTITION:
                raise web.HTTPNotFound(text="Partition not found")
            given = {**request.query, **request.match_info}
            return json_reply(await self._throttle.serve(lambda cluster: _encoded(answer(cluster, given))))

        return handle

    def _clusters(self, _: ClusterSummary, __: Given) -> list[Record]:
        started, build = records.nanoseconds(self._started), [{"rmId": self._handle().cluster_id}]
        return [
            records.record(clusterName="kubernetes", partition=PARTITION, startTime=started, rmBuildInformation=build)
        ]

    def _partitions(self, cluster: ClusterSummary, _: Given) -> list[Record]:
        return [records.partition(cluster, self._handle().cluster_id, self._started)]

    async def _config(self, request: web.Request) -> web.Response:
        text = self._handle().informers.snapshot().quotas.config.text
        if "application/json" in request.headers.get(hdrs.ACCEPT, ""):
            return json_reply(await self._throttle.serve(lambda _: [encode(next(read_documents(text)).root.plain())]))
        body = await self._throttle.serve(lambda _: [text.encode()])
        return web.Response(body=body, content_type="application/x-yaml", charset="utf-8")

    async def _check_health(self, _: web.Request) -> web.Response:
        return json_reply(await self._health.get(self._handle().informers.snapshot))

    async def _validate(self, request: web.Request) -> web.Response:
        body = await request.read()
        return json_reply(await self._throttle.serve(lambda _: _encoded(_verdict(body))))


def _encoded(answer: Record | Iterable[Record]) -> Iterable[bytes]:
    return [encode(answer)] if isinstance(answer, dict) else json_array(answer)


def _health(state: State) -> bytes:
    """Does everything that was kept up to date still equal a recount from the pods?"""
    found = discrepancies(state)
    more = [f"and {len(found) - _MOST_FINDINGS} more"] if found[_MOST_FINDINGS:] else []
    check = {
        "Name": "Consistency of data",
        "Succeeded": not found,
        "Description": "The totals of nodes, queues and applications, and every index, equal a recount from the pods",
        "DiagnosisMessage": "\n".join([*found[:_MOST_FINDINGS], *more]),
    }
    return encode({"Healthy": not found, "HealthChecks": [check]})


def _verdict(body: bytes) -> Record:
    try:
        faults = [str(fault) for fault in load_queues(decode_text(body)).errors]
    except ValueError as error:
        faults = [str(error)]
    return {"allowed": not faults, "reason": "\n".join(faults)}


def _found(value: T | None, what: str) -> T:
    if value is None:
        raise web.HTTPNotFound(text=f"{what} not found")
    return value


def _summary(cluster: ClusterSummary, given: Given) -> QueueSummary:
    return _found(cluster.queues.get(given["path"].lower()), "Queue")


def _apps(cluster: ClusterSummary, apps: Iterable[App], given: Given) -> Iterator[Record]:
    """An application is forgotten with its last pod, so none is ever completed."""
    phase, status = given.get("phase", "active").lower(), given.get("status", "").lower()
    if phase not in ("active", "rejected", "completed"):
        raise web.HTTPBadRequest(text="the state must be active, rejected or completed")
    if status and status not in _ACTIVE_STATES:
        raise web.HTTPBadRequest(text=f"status must be one of {', '.join(_ACTIVE_STATES)}")
    for app in apps:
        state = cluster.state_of(app)
        if phase == ("rejected" if state == REJECTED else "active") and status in ("", state.lower()):
            yield records.application(cluster, app)


def _apps_in_queue(cluster: ClusterSummary, given: Given) -> Iterator[Record]:
    path = _summary(cluster, given).queue.path
    return _apps(cluster, (app for app in cluster.apps if app.queue.path == path), given)


def _app(cluster: ClusterSummary, given: Given) -> Record:
    path = _summary(cluster, given).queue.path if "path" in given else None
    app = next((app for app in cluster.apps if app.id == given["id"] and path in (None, app.queue.path)), None)
    return records.application(cluster, _found(app, "Application"))


def _node(cluster: ClusterSummary, given: Given) -> Record:
    info = _found(cluster.state.nodes.by_name.get(given["name"]), "Node")
    return records.node(_found(info.node, "Node"), info)


def _usage_of_one(kind: Kind, cluster: ClusterSummary, given: Given) -> Record:
    return _found(next(usage_records(cluster, kind, given["name"]), None), kind.capitalize())


_PARTITION_ANSWERS: dict[str, Answer] = {
    "/queues": lambda cluster, _: records.queue(cluster, cluster.queues[ROOT], subtree=True),
    "/queue/{path}": lambda cluster, given: records.queue(cluster, _summary(cluster, given), "subtree" in given),
    "/queue/{path}/applications": _apps_in_queue,
    "/queue/{path}/applications/{phase}": _apps_in_queue,
    "/queue/{path}/application/{id}": _app,
    "/applications/{phase}": lambda cluster, given: _apps(cluster, cluster.apps, given),
    "/application/{id}": _app,
    "/nodes": lambda cluster, _: (records.node(*each) for each in cluster.nodes),
    "/node/{name}": _node,
    "/usage/users": lambda cluster, _: usage_records(cluster, "user"),
    "/usage/user/{name}": partial(_usage_of_one, "user"),
    "/usage/groups": lambda cluster, _: usage_records(cluster, "group"),
    "/usage/group/{name}": partial(_usage_of_one, "group"),
    "/placementrules": lambda cluster, _: map(records.placement_rule, cluster.state.quotas.config.rules),
}
