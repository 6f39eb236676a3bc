"""A dry run for people: replicas in groups, then what is used before and after, and the verdict last."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rich.text import Text

from shim.cache.pod_info import PodInfo
from shim.model.quantity import CPU, MEMORY, PODS, approximate
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Cell, Page, count, joined, short_names, some, styled
from shim.offline.edit import Touched
from shim.offline.forecast import Forecast, Usage
from shim.offline.scenario import Scenario

_MOST_ROWS = 40
_MOST_NODES = 6
_MOST_ALIKE = 8


def show_forecast(forecast: Forecast) -> Page:
    page, short = Page(), short_names(forecast.scenario.state.nodes.by_name)
    _touched(page, forecast.scenario)
    _placed(page, forecast, short)
    _evicted(page, forecast, short)
    _waiting(page, forecast)
    before, after = forecast.before(), forecast.after()
    _resources(page, forecast, before, after)
    _queues(page, forecast, before, after)
    page.gap()
    _grounds(page, forecast.scenario)
    _verdict(page, forecast)
    return page


def nobody_waits(page: Page, scenario: Scenario) -> None:
    names = scenario.question.scheduler_names
    others = sum(not (pod.node or pod.finished or pod.deleting) for pod in scenario.pods)
    whom = "" if scenario.question.everybody else f" for {' or '.join(names)}"
    hint = f"Add --all for the {count(others, 'pod')} of other schedulers." if others else "Try a manifest with -f."
    page.line(styled(f"No pod is waiting{whom}.", STRONG), f" {hint}")


def _group(scenario: Scenario, entry: PodInfo) -> str:
    """What made the pod, as its owner would call it."""
    pod, owner = entry.pod, entry.pod.owner
    if title := scenario.titles.get(pod.uid):
        return title
    if pod.membership.placeholder:
        return f"placeholders of {pod.membership.app_id or pod.namespace}"
    if owner is None:
        return f"Pod {pod.key}"
    stem, _, revision = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet" and revision == pod.labels.get("pod-template-hash"):
        return f"Deployment {pod.namespace}/{stem}"
    return f"{owner.kind} {pod.namespace}/{owner.name}"


def _nodes(entries: Iterable[PodInfo], short: dict[str, str]) -> str:
    nodes = sorted(Counter(short[entry.node] for entry in entries).items(), key=lambda each: (-each[1], each[0]))
    return some([name if pods == 1 else f"{name} ({pods:,})" for name, pods in nodes], _MOST_NODES)


def _rest(page: Page, rows: int) -> None:
    if rows > _MOST_ROWS:
        page.line(styled(f"and {rows - _MOST_ROWS:,} more; -o json lists every pod", DIM), indent=2)


def _touched(page: Page, scenario: Scenario) -> None:
    groups: dict[tuple[str, ...], list[Touched]] = defaultdict(list)
    for each in scenario.touched:
        groups[(each.queue, *(effect.message for effect in each.effects))].append(each)
    if groups:
        page.heading("Running work that the edit touches")
    for (queue, *messages), apps in list(groups.items())[:_MOST_ROWS]:
        pods = count(sum(len(app.pods) for app in apps), "pod")
        page.line(styled(queue, NOTE), f": {pods} of {some([app.application for app in apps], _MOST_ALIKE)}", indent=2)
        for message in messages:
            page.line(message, indent=4)
    _rest(page, len(groups))


def _placed(page: Page, forecast: Forecast, short: dict[str, str]) -> None:
    groups: dict[str, list[PodInfo]] = defaultdict(list)
    for entry in forecast.outcome.placed.values():
        groups[_group(forecast.scenario, entry)].append(entry)
    if groups:
        page.heading("Placed")
        shown = list(groups.items())[:_MOST_ROWS]
        rows = [(styled(name, GOOD), f"{len(pods):,}", _nodes(pods, short)) for name, pods in shown]
        page.table(rows, ("workload", "pods", "nodes"), numeric=[1])
        _rest(page, len(groups))


def _evicted(page: Page, forecast: Forecast, short: dict[str, str]) -> None:
    outcome = forecast.outcome
    evictions = [(victim, winner) for winner, victims in outcome.victims.items() for victim in victims]
    if evictions:
        page.heading("Evicted")
        rows = [
            (styled(victim.pod.key, NOTE), short[victim.node], str(victim.priority), winner)
            for victim, winner in evictions[:_MOST_ROWS]
        ]
        page.table(rows, ("pod", "node", "priority", "to make room for"), numeric=[2])
        _rest(page, len(evictions))


def _waiting(page: Page, forecast: Forecast) -> None:
    """Each message once, under all the workloads that it is said of."""
    causes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    asked = forecast.scenario.titles
    firsts: dict[tuple[str, str, str], str] = {}
    for wait in sorted(forecast.waiting, key=lambda each: each.entry.pod.uid not in asked):
        name = _group(forecast.scenario, wait.entry)
        causes[wait.reason, wait.message][name] += 1
        firsts.setdefault((wait.reason, wait.message, name), wait.entry.pod.uid)
    if causes:
        page.heading("Waiting")
    for (reason, message), groups in list(causes.items())[:_MOST_ROWS]:
        for name, pods in list(groups.items())[:_MOST_ALIKE]:
            page.line(styled(name, BAD), "" if name.startswith("Pod ") else f"  {count(pods, 'pod')}", indent=2)
            if estimate := forecast.estimates.get(firsts[reason, message, name]):
                page.line(styled(f"{'The first' if pods > 1 else 'It'} is {estimate.describe()}.", NOTE), indent=4)
        if unnamed := sum(list(groups.values())[_MOST_ALIKE:]):
            page.line(styled(f"and {count(unnamed, 'more pod')}", BAD), indent=2)
        page.line(styled(f"{reason}: ", DIM), message, indent=4)
    _rest(page, len(causes))


def _resources(page: Page, forecast: Forecast, before: Usage, after: Usage) -> None:
    signatures = {wait.entry.pod.signature for wait in forecast.outcome.waiting.values()}
    asked = {name for signature in signatures for name, _ in signature.requests if after.allocatable[name]}
    rows = [
        (name, *_share(name, before), *_share(name, after))
        for name in _in_order({CPU, MEMORY, PODS, *asked, *+before.used, *+after.used})
    ]
    page.heading("Requested")
    page.table(rows, ("resource", "before", "", "after", ""), numeric=range(1, 5))


def _share(resource: str, usage: Usage) -> tuple[str, Text]:
    used, most = usage.used[resource], usage.allocatable[resource]
    percent = f"{100 * used // most}%" if most else ""
    return f"{approximate(resource, used)} of {approximate(resource, most)}", styled(percent, DIM)


def _queues(page: Page, forecast: Forecast, before: Usage, after: Usage) -> None:
    """The leaves that change, hold a pod back, or are over their max, and such parents as have bounds."""
    scenario = forecast.scenario
    quotas, first = forecast.outcome.state.quotas, scenario.state.quotas
    apps = (first.apps.get(wait.entry.app) for wait in forecast.outcome.waiting.values())
    holding = {queue.path for app in apps if app and not app.rejection for queue in app.lineage}
    rows: list[list[Cell]] = []
    for path, queue in sorted({**first.queues, **quotas.queues}.items()):
        old, new = before.by_queue.get(path, Counter()), after.by_queue.get(path, Counter())
        over = {name for name, most in queue.max.items() if new[name] > most}
        if not (old != new or path in holding or over) or not (queue.is_leaf or queue.max or queue.guaranteed):
            continue
        label = path
        for name in _in_order({*old, *new, *queue.max, *queue.guaranteed} - ({PODS} - queue.max.keys())):
            bounds = (approximate(name, each[name]) if name in each else "" for each in (queue.guaranteed, queue.max))
            then = styled(approximate(name, new[name]), BAD if name in over else "")
            rows.append([label, name, approximate(name, old[name]), then, *bounds])
            label = ""
    origin = f"from {scenario.queue_origin}" if scenario.queue_origin else "none are configured, so one per namespace"
    if rows or scenario.queue_origin:
        page.heading("Queues", styled(f"  {origin}", DIM))
    if rows:
        columns = 6 if any(row[4] or row[5] for row in rows) else 4
        header = ("queue", "resource", "before", "after", "guaranteed", "max")
        page.table([row[:columns] for row in rows[:_MOST_ROWS]], header, numeric=range(2, 6))
    if len(rows) > _MOST_ROWS:
        page.line(styled(f"and {len(rows) - _MOST_ROWS:,} more lines", DIM), indent=2)


def _in_order(resources: set[str]) -> list[str]:
    return sorted(resources, key=lambda name: (name != CPU, name != MEMORY, name == PODS, name))


def _grounds(page: Page, scenario: Scenario) -> None:
    if scenario.release:
        page.line(styled(f"Flags that were not typed are those of the release in {scenario.release.namespace}.", DIM))
    for scheduler, pods in Counter(pod.scheduler for pod in scenario.foreign.values()).items():
        how = "with no queue, by kube-scheduler's rules. --all plans such pods as ours."
        page.line(styled(f"Planned for {scheduler}: {count(pods, 'pod')}, {how}", DIM))
    if missing := list(dict.fromkeys(gap.kind for gap in scenario.inventory.missing)):
        page.line(styled(f"Could not be read: {', '.join(missing)}.", NOTE))
    if unplanned := scenario.inventory.unplanned:
        page.line(styled(f"Not planned, so the answer is not yes: the pods of {some(unplanned, _MOST_ALIKE)}.", BAD))


def _verdict(page: Page, forecast: Forecast) -> None:
    outcome, asked = forecast.outcome, forecast.asked
    if not (outcome.placed or outcome.waiting):
        nobody_waits(page, forecast.scenario)
        return
    real = [uid for uid, entry in outcome.placed.items() if not entry.pod.membership.placeholder]
    waiting = [uid for uid, wait in outcome.waiting.items() if not wait.entry.pod.membership.placeholder]
    placed, waits = (sum(uid in asked or not asked for uid in uids) for uids in (real, waiting))
    total = count(placed + waits, "new pod" if asked and not forecast.scenario.drained else "pod")
    gist = f"{placed:,} of {total} would be placed" + (f"; {waits:,} would wait." if waits else ".")
    remarks = []
    if evicted := sum(map(len, outcome.victims.values())):
        remarks.append(f" {count(evicted, 'pod')} would be evicted.")
    if others := len(waiting) - waits:
        remarks.append(f" {count(others, 'other pod')} would wait{' too' if waits else ''}.")
    page.line(joined(styled(gist, f"{STRONG} {GOOD if forecast.passes else BAD}"), *remarks))
    if first := next((w.entry.pod for w in forecast.waiting if not asked or w.entry.pod.uid in asked), None):
        page.line(styled(f"For the numbers, add the same options to: shim explain {first.key}", DIM))
