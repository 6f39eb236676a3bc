"""`shim explain` for people: the verdict in one line, then the evidence."""

from collections.abc import Iterator
from itertools import islice

from shim.cache.numa_occupancy import predicted_allocation
from shim.cache.pod_info import BOUND
from shim.framework.profile import profile_of
from shim.model.cpulist import format_cpulist
from shim.model.grouping import grouped
from shim.model.quantity import PODS, approximate
from shim.numa.allocation import Grant
from shim.offline.display.forecast import nobody_waits
from shim.offline.display.near_misses import nearest_misses
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Cell, Page, count, short_names, some, styled
from shim.offline.scenario import Scenario
from shim.offline.verdicts import Verdict
from shim.planner.quota import Excess
from shim.plugins.predicates.dra.report import asked_for, given
from shim.plugins.predicates.dra.state import Devices

_BEST_NODES = 3
_LARGEST_HOLDERS = 10
_NEAREST_MISSES = 4
_NAMED_NODES = 3


def show_verdicts(scenario: Scenario, verdicts: Iterator[Verdict]) -> Iterator[Page]:
    shown, short = 0, short_names(scenario.state.nodes.by_name)
    for shown, verdict in enumerate(verdicts, 1):
        page = Page()
        if shown > 1:
            page.line()
            page.line(styled("-" * page.width, DIM))
        page.line(*_headline(verdict))
        _facts(page, scenario, verdict)
        _domains(page, verdict)
        if verdict.wait and verdict.wait.excess:  # no node would help
            _holders(page, verdict, verdict.wait.excess)
        else:
            _best_nodes(page, verdict, short)
            _allocation(page, verdict)
            _devices(page, verdict)
        _refusals(page, verdict, short)
        yield page
    if not shown:
        nobody_waits(page := Page(), scenario)
        yield page


def _headline(verdict: Verdict) -> tuple[Cell, ...]:
    pod, fits = verdict.pods[0], verdict.nodes.fits
    room = f"{len(fits):,} of {count(len(fits) + len(verdict.nodes.rejected), 'node')}"
    victims = some([victim.pod.key for victim in verdict.victims], _NAMED_NODES)
    if pod.node:
        anew = f"wait: {verdict.message}" if verdict.wait else f"evict {victims}." if victims else f"fit on {room}."
        return styled(f"{pod.key} is on {pod.node}.", f"{STRONG} {GOOD}"), f" Made anew, it would {anew}"
    if verdict.wait:
        return styled(f"{pod.key} waits:", f"{STRONG} {BAD}"), f" {verdict.message}"
    if victims:
        return styled(f"{pod.key} would go to {verdict.node}", f"{STRONG} {NOTE}"), f" by evicting {victims}."
    why = f" It fits on {room}." if verdict.node in fits else " The room there is not free yet, but it has first claim."
    return styled(f"{pod.key} would go to {verdict.node}.", f"{STRONG} {GOOD}"), why


def _facts(page: Page, scenario: Scenario, verdict: Verdict) -> None:
    pod, entry = verdict.pods[0], verdict.entry
    asks = [f"{approximate(name, size)} {name}" for name, size in pod.signature.requests if name != PODS]
    how = "with no queue, as kube-scheduler would" if verdict.foreign else "as if it were ours"
    priority = f"{entry.priority} ({pod.priority_class})" if pod.priority_class else str(entry.priority)
    facts = {
        "scheduler": "" if scenario.is_ours(pod) else f"{pod.scheduler}; judged {how}",
        "requests": ", ".join(asks) or "nothing",
        "claims": ", ".join(asked_for(verdict.state.of(Devices), pod)),
        "priority": priority if entry.priority else "",
        "queue": _queue(verdict),
        "start": f"it is {estimate.describe()}" if (estimate := verdict.estimates.get(pod.uid)) else "",
        "rules from": "" if verdict.foreign else scenario.queue_origin,
        "gang": _gang(verdict),
        "status says": pod.condition[1] if pod.condition and not verdict.wait else "",
        "likewise": some([other.name for other in verdict.pods[1:]], _NAMED_NODES),
    }
    page.table((styled(name, DIM), fact) for name, fact in facts.items() if fact)


def _queue(verdict: Verdict) -> str:
    if not verdict.queue:
        return ""
    quotas = verdict.state.quotas
    queue, used = quotas.queues[verdict.queue], quotas.usage_of(verdict.queue).used
    parts = []
    for name in sorted({*queue.guaranteed, *queue.max}):
        bounds = {"guaranteed": queue.guaranteed, "max": queue.max}
        said = ", ".join(f"{word} {approximate(name, each[name])}" for word, each in bounds.items() if name in each)
        parts.append(f"{approximate(name, used.get(name, 0))} {name} ({said})")
    return f"{queue.path} uses {', '.join(parts)}" if parts else queue.path


def _gang(verdict: Verdict) -> str:
    if not verdict.entry.gang:
        return ""
    state = verdict.state.fork()
    if node := verdict.pods[0].node:  # it was judged as if made anew, but the gang is shown as it stands
        state.put(verdict.entry.at(node, BOUND))
    gang = profile_of(state).read_gang(state, verdict.entry.gang)
    kind, name = gang.key.source, str(gang.key).partition(" ")[0]
    needs = f"needs {count(sum(gang.minimum.values()), 'pod')} at once; " if gang.minimum else ""
    succeeded = f", {sum(gang.succeeded.values())} succeeded" if gang.succeeded else ""
    degraded = f"; degraded: {gang.degraded}" if gang.degraded else ""
    return f"{kind} {name}: {needs}{len(gang.placed)} placed, {len(gang.pending)} waiting{succeeded}{degraded}"


def _domains(page: Page, verdict: Verdict) -> None:
    if verdict.domains:
        page.heading("Domains of its gang")
        page.table((each.level, each.summary) for each in verdict.domains)


def _holders(page: Page, verdict: Verdict, excess: Excess) -> None:
    holders = verdict.holders
    rows = [
        (
            f"{each.namespace}/{each.job}",
            each.queue,
            each.user,
            f"{each.pods:,}" + (f" ({each.waiting:,} waiting)" if each.waiting else ""),
            approximate(excess.resource, each.amount),
        )
        for each in holders[:_LARGEST_HOLDERS]
    ]
    if rows:
        more = f"  the largest {len(rows)} of {len(holders):,}" if holders[len(rows) :] else ""
        page.heading(f"Who holds the quota of {excess.whose}", styled(more, DIM))
        page.table(rows, ("job", "queue", "user", "pods", excess.resource), numeric=[3, 4])


def _best_nodes(page: Page, verdict: Verdict, short: dict[str, str]) -> None:
    rows = [
        (short[node], styled(str(fit.score), STRONG), ", ".join(f"{r} {s}" for r, s in fit.scores.items() if s))
        for node, fit in islice(verdict.nodes.fits.items(), _BEST_NODES)
    ]
    if rows:
        page.heading("Best nodes", styled(f"  of {len(verdict.nodes.fits):,} with room", DIM))
        page.table(rows, ("node", "score", "by rule"), numeric=[1])


def _allocation(page: Page, verdict: Verdict) -> None:
    fit = verdict.nodes.fits.get(verdict.node)
    if fit and (grants := predicted_allocation(fit.choices).grants):
        page.heading(f"The kubelet of {verdict.node} would give")
        page.table((grant.container, _granted(grant)) for grant in grants)


def _devices(page: Page, verdict: Verdict) -> None:
    if requests := grouped(((it.claim, it.request, it.driver), it.device) for it in given(verdict.choices)):
        page.heading("Its claims would have")
        rows = [(*request, ", ".join(devices)) for request, devices in requests.items()]
        page.table(rows, ("claim", "request", "driver", "devices"))


def _granted(grant: Grant) -> str:
    parts = [f"CPUs {format_cpulist(grant.cpus)}"] if grant.cpus else []
    parts += [f"{number} {resource}" for resource, number in grant.device_counts().items()]
    parts += [f"{approximate(block.resource, block.size)} {block.resource}" for block in grant.memory]
    where = f" in NUMA node{'s' * (grant.nodes.bit_count() > 1)} {format_cpulist(grant.nodes)}" if grant.nodes else ""
    return (", ".join(parts) or "room") + where


def _refusals(page: Page, verdict: Verdict, short: dict[str, str]) -> None:
    if groups := grouped((", ".join(reasons), short[node]) for node, reasons in verdict.nodes.rejected.items()):
        page.heading("Refused")
        in_order = sorted(groups.items(), key=lambda each: (-len(each[1]), each[0]))
        rows = [(f"{len(nodes):,}", reason, styled(some(nodes, _NAMED_NODES), DIM)) for reason, nodes in in_order]
        page.table(rows, numeric=[0])
    if misses := nearest_misses(verdict.state, verdict.entry, verdict.nodes, _NEAREST_MISSES):
        page.heading("Nearest misses")
        page.table((short[node], numbers) for node, numbers in misses.items())
