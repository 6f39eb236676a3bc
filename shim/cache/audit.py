"""Recounts the state from its pods, and compares the result with what was kept up to date one event at a time.

It reads the private indexes too: an entry left over in one of them is a leak that nothing else would show.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from shim.cache.affinity_index import MANY_LABELS, LabelGroup
from shim.cache.application import QUEUE_ACCOUNT, Transient
from shim.cache.claim_payers import ClaimPayers
from shim.cache.columns import Columns, clamped
from shim.cache.existing_terms import terms_of
from shim.cache.host_ports import MANY_PORTS, PortList, port_keys
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import BOUND, HELD, PENDING, REPLACED, WAITING, PodInfo, requests_of
from shim.cache.pods_per_node import PodCounts
from shim.cache.quota_usage import Usage
from shim.cache.selector_index import Mark, SelectorIndex, anchors_of
from shim.cache.state import State
from shim.model.flavor_keys import flavor_of
from shim.model.grouping import grouped
from shim.model.quantity import CPU, MEMORY

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_LONGEST = 200


def discrepancies(state: State) -> list[str]:
    """One line for each difference; empty while all is well. It reads every pod, so call it seldom."""
    charged = [entry for entry in state.pods.values() if entry.node]
    findings = chain(_pods(state), _nodes(state, charged), _applications(state), _claims(state), _plugin_states(state))
    on_rows = [(entry, info.row) for entry in charged if (info := state.nodes.by_name.get(entry.node))]
    return [*findings, *_columns(state), *_ports(state, on_rows), *_affinity(state, on_rows), *_listers(state)]


def _pods(state: State) -> Iterator[str]:
    pods, entries = state.pods.items(), list(state.pods.values())
    for uid, entry in pods:
        misplaced = entry.status is BOUND and entry.node != entry.pod.node
        if uid != entry.pod.uid or misplaced or bool(entry.node) == (entry.status in (WAITING, REPLACED)):
            yield f"pod {entry.pod.key}: filed under {uid} as {entry.status.value} on {entry.node!r}"
    pending = {uid: None for uid, e in pods if e.app and e.status in PENDING and not e.vacancy}
    yield from _compare("pending", state.pending, pending)
    vacancies = grouped((e.vacancy.workload, uid) for uid, e in pods if e.vacancy)
    yield from _compare_sets("vacancies", state.vacancies, vacancies)
    yield from _compare("holds", state.holds, {uid: e for uid, e in pods if e.status in HELD})
    yield from _compare("leaving", state.leaving, {uid: e for uid, e in pods if e.node and e.leaving})
    yield from _compare("priorities", state.priorities, Counter(e.priority for e in entries if e.status is BOUND))
    yield from _compare("signatures", state.signatures, Counter(e.pod.signature for e in entries))
    yield from _compare_sets("gangs", state.gangs, grouped((e.gang, uid) for uid, e in pods if e.gang))
    children = grouped((e.pod.owner.uid, uid) for uid, e in pods if e.pod.owner and e.pod.owner.kind == "Pod")
    yield from _compare_sets("children", state.children, children)


def _nodes(state: State, charged: list[PodInfo]) -> Iterator[str]:
    nodes, by_node = state.nodes, grouped((entry.node, entry) for entry in charged)
    yield from (f"node {name}: has pods, but no info" for name in by_node if name not in nodes.by_name)
    for name, info in nodes.by_name.items():
        entries = by_node.get(name, [])
        if not (info.node or info.zones or entries):
            yield f"node {name}: left over"
        scored = tuple(sum(entry.pod.signature.scored_on_node[side] for entry in entries) for side in (0, 1))
        kept = {"name": info.name, "scored": info.scored, "unreported": info.unreported}
        unreported = info.unreported & info.entries.keys() if info.zones else frozenset()
        yield from _compare(f"node {name}", kept, {"name": name, "scored": scored, "unreported": unreported})
        yield from _compare(f"pods on {name}", info.entries, {entry.pod.uid: entry for entry in entries})
        yield from _compare(f"used on {name}", info.used, requests_of(entries))
    yield from _compare("rows", nodes.names, {info.row: name for name, info in nodes.by_name.items()})
    if sorted((*(info.row for info in nodes.by_name.values()), *nodes._spare)) != list(range(nodes.size)):
        yield "rows: one is lost, or given out twice"
    yield from _compare("nodes", {"count": nodes.count}, {"count": sum(1 for _ in nodes.existing())})


def _columns(state: State) -> Iterator[str]:
    def allocatable(info: NodeInfo) -> Mapping[str, int]:
        return info.node.allocatable if info.node else {}

    def left(info: NodeInfo, used: Mapping[str, int]) -> dict[str, int]:
        return {resource: allocatable(info).get(resource, 0) - size for resource, size in used.items()}

    nodes, infos = state.nodes, list(state.nodes.by_name.values())
    free = {info.row: left(info, {name: info.used.get(name, 0) for name in allocatable(info)}) for info in infos}
    unscored = {info.row: left(info, {CPU: info.scored[0], MEMORY: info.scored[1]}) for info in infos}
    yield from _compare_columns("allocatable", nodes.allocatable, {i.row: allocatable(i) for i in infos}, nodes.size)
    yield from _compare_columns("free", nodes.free, free, nodes.size)
    yield from _compare_columns("unscored", nodes.unscored, unscored, nodes.size)


def _ports(state: State, on_rows: list[tuple[PodInfo, int]]) -> Iterator[str]:
    users = [(entry.pod.signature.ports, row) for entry, row in on_rows]
    lists = grouped((PortList(ports), row) for ports, row in users if len(ports) > MANY_PORTS)
    yield from _compare_counts("users of ports", state.nodes.port_lists, lists)
    rows = grouped((port, row) for ports, row in users if len(ports) <= MANY_PORTS for port in port_keys(ports))
    yield from _compare_counts("users of port", state.nodes.ports, rows)


def _affinity(state: State, on_rows: list[tuple[PodInfo, int]]) -> Iterator[str]:
    index = state.affinity
    label_group = grouped(
        (LabelGroup(entry.pod.namespace, entry.pod.labels, entry.presence), row) for entry, row in on_rows
    )
    by_mark = grouped((mark, each) for each in label_group for mark in each.marks)
    yield from _compare_counts("label group", index.label_groups, label_group)
    yield from _compare_sets("label group index", index._groups_by_mark, by_mark)

    users = Counter(query for entry in state.pods.values() for query in entry.queries)
    anchors = {query: anchors_of(query.namespaces, query.selector) for query in users}
    matches = {}
    for query, ways in anchors.items():
        marks = min(ways, key=lambda way: sum(len(by_mark.get(mark, ())) for mark in way))
        candidates = (each for mark in (*marks, MANY_LABELS) for each in by_mark.get(mark, ()))
        matches[query] = [row for each in candidates if each.answers(query) for row in label_group[each]]
    yield from _compare("users of selector", index.users, users)
    yield from _compare_counts("selector count", index.tracked, matches)
    yield from _compare_index("selector index", index._queries, anchors)

    existing_terms = grouped((existing, row) for entry, row in on_rows for existing in terms_of(entry))
    filing = {existing: anchors_of(existing.namespaces, existing.selector) for existing in existing_terms}
    yield from _compare_counts("existing pod term", index.existing_terms, existing_terms)
    yield from _compare_index("existing pod term index", index._existing_terms, filing)


def _applications(state: State) -> Iterator[str]:
    quotas = state.quotas
    flavors = {node.name: flavor_of(quotas.flavor_keys, node.labels) for node, _ in state.nodes.existing()}
    yield from _compare("flavor of node", quotas.flavors, {name: each for name, each in flavors.items() if each})
    yield from (f"key {key}: not counted" for key in quotas.config.flavor_keys() if key not in quotas.flavor_keys)
    members = grouped((entry.app, entry) for entry in state.pods.values() if entry.app)
    charged = {key: [e for e in entries if e.node and not e.overdue] for key, entries in members.items()}
    yield from _compare(
        "application (pods, charged, used)",
        {key: (app.pods, app.charged, app.used) for key, app in quotas.apps.items()},
        {key: (len(entries), len(charged[key]), quotas.total_cost(charged[key])) for key, entries in members.items()},
    )
    apps = list(quotas.apps.values())
    for app in apps:
        paths = dict.fromkeys([*(queue.path for queue in app.lineage), *chain(*(queue.heirs for queue in app.lineage))])
        if [limit.queue for limit in app.limits if limit.account == QUEUE_ACCOUNT] != list(paths):
            yield f"application {app.key}: not charged to the queues that it is in"
    accounts = grouped(
        ((limit.account, limit.queue), charged[a.key]) for a in apps if charged.get(a.key) for limit in a.limits
    )
    usage = {
        limit: Usage(dict(quotas.total_cost(chain(*charged_pods))), len(charged_pods))
        for limit, charged_pods in accounts.items()
    }
    transient: dict[tuple[str, str], Counter[Transient]] = defaultdict(Counter)
    for app in apps:
        for amounts in filter(None, map(quotas.transient_usage, charged.get(app.key, ()))):
            for limit in app.limits:
                transient[limit.account, limit.queue].update(dict(amounts))
    yield from _compare("transient usage", quotas.transient, transient)
    tenants = Counter(queue.path for app in apps for queue in app.lineage)
    yield from _compare("usage", quotas.usage, usage)
    yield from _compare("applications in queue", quotas._tenants, tenants)
    yield from _compare("queue", {path: each.path for path, each in quotas.queues.items()}, {p: p for p in tenants})


def _claims(state: State) -> Iterator[str]:
    payers = ClaimPayers()
    for entry in state.pods.values():
        if (priced := state.priced(entry)) is not entry:
            yield f"claims of pod {entry.pod.key}: kept {_brief(entry.claims)}, recounted {_brief(priced.claims)}"
        if entry.claims:
            payers = payers.after(None, entry)[0]
    yield from _compare("users of claim", state.quotas.payers.claims, payers.claims)


def _plugin_states(state: State) -> Iterator[str]:
    for kind, kept in state.plugin_states.items():
        sides = (vars(each) | {"generation": 0} for each in (kept, kept.recounted(state.pods.values())))
        yield from _compare(kind.__name__, *sides)


def _listers(state: State) -> Iterator[str]:
    known = state.listers
    for what, index, owners in (
        ("budget", known._budgets, known.budgets),
        ("Service", known._services, known.services),
    ):
        filing = {key: anchors_of(frozenset([key.partition("/")[0]]), each.selector) for key, each in owners.items()}
        yield from _compare_index(f"{what} index", index, filing)


def _compare(what: str, kept: Mapping[Any, object], recounted: Mapping[Any, object]) -> Iterator[str]:
    yield from (f"{what} {_brief(key)}: left over" for key in kept if key not in recounted)
    for key, value in recounted.items():
        if key not in kept:
            yield f"{what} {_brief(key)}: missing"
        elif kept[key] is not value and kept[key] != value:
            yield f"{what} {_brief(key)}: kept {_brief(kept[key])}, recounted {_brief(value)}"


def _compare_sets(what: str, kept: Mapping[K, Iterable[V]], recounted: Mapping[K, Iterable[V]]) -> Iterator[str]:
    return _compare(what, *({key: set(values) for key, values in side.items()} for side in (kept, recounted)))


def _compare_counts(what: str, kept: Mapping[K, PodCounts], rows: Mapping[K, list[int]]) -> Iterator[str]:
    counts_by_key = {key: (counts.total, counts.by_row()) for key, counts in kept.items()}
    return _compare(what, counts_by_key, {key: (len(each), dict(Counter(each))) for key, each in rows.items()})


def _compare_columns(what: str, kept: Columns, by_row: Mapping[int, Mapping[str, int]], size: int) -> Iterator[str]:
    cells = {(name, row): int(kept[name][row]) for name in kept.names() for row in np.flatnonzero(kept[name]).tolist()}
    recounted = {(name, row): clamped(n) for row, amounts in by_row.items() for name, n in amounts.items() if n}
    yield from _compare(f"{what} column", cells, recounted)
    yield from (f"{what} column {name}: not {size} long" for name in kept.names() if len(kept[name]) != size)


def _compare_index(what: str, index: SelectorIndex[K], anchors: Mapping[K, list[list[Mark]]]) -> Iterator[str]:
    """Each item is under all the marks of one of its anchors, and under no other."""
    filed = grouped((item, mark) for mark, items in index.items.items() for item in items)
    yield from (f"{what} {mark}: left over" for mark, items in index.items.items() if not items)
    yield from (f"{what} {_brief(item)}: left over" for item in filed if item not in anchors)
    for item, ways in anchors.items():
        if set(filed.get(item, ())) not in map(set, ways):
            yield f"{what} {_brief(item)}: misfiled"


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
