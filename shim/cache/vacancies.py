"""Room that is kept for a pod that does not exist yet, such as the replacement of one that has ended.

A vacancy is a reservation in the shape of that pod, so it counts on its node and in its queues like any other. It is
nobody's member, and never pending.
"""

from collections.abc import Hashable, Iterator
from itertools import islice

from msgspec.structs import replace

from shim.cache.pod_info import HELD, PLACED, RESERVED, WAITING, PodInfo, Vacancy
from shim.cache.state import State

GANG_SECONDS = 30.0
"""The Job controller waits 10 seconds before it replaces a failed pod, and 20 the second time."""
REPLICA_SECONDS = 5.0
_PENDING_SEARCHED = 2000
"""Bounds the work for each pod that ends."""


def vacancy_like(entry: PodInfo, vacancy: Vacancy, number: int = 0) -> PodInfo:
    """Not on any node yet."""
    uid, key = f"vacancy-{number}-{entry.pod.uid}", f"{entry.pod.key} (kept room {number})"
    pod = replace(entry.pod, uid=uid, key=key, node="", nominated="", prediction="", phase="Pending", deleting=False)
    return PodInfo(pod, WAITING, priority=entry.priority, app=entry.app, queries=entry.queries, vacancy=vacancy)


def vacancies_of(state: State, workload: Hashable) -> list[PodInfo]:
    return [state.pods[uid] for uid in sorted(state.vacancies.get(workload, ()))]


def all_vacancies(state: State) -> Iterator[tuple[PodInfo, Vacancy]]:
    entries = (state.pods[uid] for uids in state.vacancies.values() for uid in uids)
    return ((entry, entry.vacancy) for entry in entries if entry.vacancy)


def open_vacancy(state: State, ended: PodInfo) -> None:
    """Before a bound pod that has failed or was deleted is dropped."""
    if state.keeps_vacancies and ended.app and (seconds := _seconds_kept(state, ended)):
        state.put(vacancy_like(ended, Vacancy(ended.workload, seconds)).at(ended.node, RESERVED))


def _seconds_kept(state: State, ended: PodInfo) -> float:
    pod = ended.pod
    if pod.membership.placeholder or ended.overdue:
        return 0
    if ended.gang:  # the gang's next step ends the vacancy, unless the gang is below its minimum
        others = (each for each in state.members_of(ended.gang) if each is not ended)
        return GANG_SECONDS * any(each.status in PLACED and not each.leaving for each in others)
    if not (pod.owner and ended.workload):
        return 0
    if any(each.status in HELD and not each.vacancy for each in state.nodes.by_name[ended.node].entries.values()):
        return 0  # another pod was promised this room first
    if pod.owner.kind == "StatefulSet":
        return REPLICA_SECONDS * ((pod.owner.kind, f"{pod.namespace}/{pod.owner.name}") in state.listers.controllers)
    # A ReplicaSet makes the replacement while the old pod terminates. Without one, it was scaled down.
    app = state.quotas.apps[ended.app]
    waiting = (state.pods[uid] for uid in (state.pending if app.pods > app.charged else ()))
    searched = islice(waiting, _PENDING_SEARCHED)
    return REPLICA_SECONDS * any(each.app == ended.app and each.workload == ended.workload for each in searched)


def fill_vacancy(state: State, bound: PodInfo) -> None:
    """A replacement is bound. It may have taken its vacancy's room, which leaves that on no node, or other room."""
    if state.vacancies and not bound.gang and (vacancies := vacancies_of(state, bound.workload)):
        state.drop(min(vacancies, key=lambda each: bool(each.node)).pod.uid)


def expire_vacancies(state: State, now: float) -> None:
    for entry, vacancy in list(all_vacancies(state)):
        if not vacancy.until:
            state.put(replace(entry, vacancy=vacancy._replace(until=now + vacancy.seconds)))
        elif vacancy.until <= now:
            state.drop(entry.pod.uid)


def next_expiry(state: State) -> float | None:
    return min((vacancy.until for _, vacancy in all_vacancies(state)), default=None)
