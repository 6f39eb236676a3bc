"""The sums that a hierarchy must respect: no queue is promised or allowed more than those above it have."""

from collections import Counter

from shim.queues.reading.findings import Findings
from shim.queues.reading.outline import QueueEntry
from shim.queues.reading.resources import Amounts, excesses, implied


def check_bounds(root: QueueEntry, findings: Findings) -> None:
    for entry in root.walk():
        _check_max(entry, findings)
        _check_applications(entry, findings)
    _check_guarantees(root, findings)


def _check_max(entry: QueueEntry, findings: Findings) -> None:
    at = (*entry.at, "resources")
    for name, own, bound in excesses(implied(entry.guaranteed), entry.max):
        findings.excess((*at, "guaranteed", name), f"{entry.path} is guaranteed {name} {own}, above its max of {bound}")
    for above in entry.above:
        for name, own, bound in excesses(entry.max, above.max):
            findings.excess((*at, "max", name), f"{entry.path} has max {name} {own}, above the {bound} of {above.path}")


def _check_applications(entry: QueueEntry, findings: Findings) -> None:
    if not entry.above or not (bound := entry.above[0].spec.maxapplications):
        return
    own, parent = entry.spec.maxapplications, entry.above[0].path
    if not own:
        findings.fault(entry.at, f"{entry.path} needs maxapplications, from 1 to {bound}, because {parent} sets it")
    elif own > bound:
        message = f"{entry.path} has maxapplications {own}, above the {bound} of {parent}"
        findings.fault((*entry.at, "maxapplications"), message)


def _check_guarantees(entry: QueueEntry, findings: Findings) -> Amounts:
    """What this queue is promised: its own guarantee or, without one, the sum of its children's."""
    total: Counter[str] = Counter()
    for child in entry.children:
        total.update(_check_guarantees(child, findings))

    bounds = [(entry, "guaranteed", entry.guaranteed), *((owner, "max", owner.max) for owner in (entry, *entry.above))]
    for owner, key, bound in bounds:
        for name, summed, limit in excesses(total, bound):
            findings.excess(
                (*owner.at, "resources", key, name),
                f"the queues below {entry.path} are guaranteed {name} {summed} in all, "
                f"but {owner.path} has {key} {limit}",
            )
    return implied(entry.guaranteed) if any(entry.guaranteed.values()) else total
