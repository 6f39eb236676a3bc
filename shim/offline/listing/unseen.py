"""What a reader could not see, and what is then not known."""

from collections.abc import Mapping

from shim.cache.pod_info import PodInfo
from shim.model.grouping import grouped
from shim.model.resources import DEVICE_CLASSES, RESOURCE_CLAIMS
from shim.model.text import printable
from shim.offline.cluster_objects import Gap
from shim.offline.reading.kinds import known_kinds
from shim.offline.scenario import Scenario
from shim.queues.paths import is_path

QUEUE_KINDS = ("ConfigMap", "QueueFile")
PLACEMENT_KINDS = (*QUEUE_KINDS, "Namespace")
CLAIM_KINDS = RESOURCE_CLAIMS.key, DEVICE_CLASSES.key
_IN_WORDS = {"Pod": "the pods of other namespaces", "QueueFile": "the queue file"}


def sees(scenario: Scenario, *kinds: str) -> bool:
    return not (scenario.inventory.missing and any(map(scenario.inventory.lacks, kinds)))


def queue_of(scenario: Scenario, entry: PodInfo, placement_known: bool) -> str | None:
    """Empty if no queue takes the pod, and None if that is not known. A bound pod bears its queue's name."""
    if placement_known:
        app = scenario.state.quotas.apps[entry.app]
        return "" if app.rejection and not entry.pod.node else app.queue.path
    recorded = entry.pod.membership.recorded_queue
    return recorded if entry.pod.node and is_path(recorded) else None


def gaps(scenario: Scenario, consequences: Mapping[str, str]) -> list[Gap]:
    """Only those that matter to this answer. `consequences` is by `Kind.name` or `Resource.key`."""
    meaning = {"Lease": "a release with other scheduler names is not found"}
    meaning |= {kind.name if (kind := known_kinds().get(key)) else key: each for key, each in consequences.items()}
    missing = dict.fromkeys(scenario.inventory.missing)
    return [Gap(gap.kind, gap.cause, meaning[gap.kind]) for gap in missing if gap.kind in meaning]


def in_words(missing: list[Gap]) -> list[str]:
    def what(kind: str) -> str:
        return _IN_WORDS.get(kind) or known_kinds()[kind].resource.plural

    alike = grouped(((gap.cause, gap.consequence), what(gap.kind)) for gap in missing)
    return [
        printable(f"cannot read {' or '.join(dict.fromkeys(kinds))} ({cause}), so {consequence}")
        for (cause, consequence), kinds in alike.items()
    ]


def other_warnings(warnings: list[str], missing: list[Gap]) -> list[str]:
    """Without those that say what the gaps would mean for a dry run."""
    endings = tuple(f", so {gap.consequence}" for gap in missing)
    return [each for each in warnings if not each.endswith(endings)]
