"""User and group limits: each is well formed, and none is wider than its queue or than the same limit further up."""

from dataclasses import dataclass

from shim.model.quantity import PODS
from shim.queues.reading.access import LEGAL_NAME
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.outline import QueueEntry
from shim.queues.reading.resources import Amounts, check_count, excesses, kubernetes_names, read_amounts
from shim.queues.reading.schema import LimitSpec
from shim.queues.rules import ANYONE
from shim.queues.tree import Limit

KINDS = ("user", "group")


@dataclass(frozen=True, slots=True)
class _Written:
    queue: str
    at: Place
    amounts: Amounts
    applications: int


class LimitReader:
    """Reads the limits of one partition, a queue at a time, parents first."""

    def __init__(self, of_partition: list[LimitSpec], at: Place, findings: Findings) -> None:
        self._of_partition = of_partition
        self._partition_at = at
        self._findings = findings
        self._written: dict[tuple[QueueEntry, str], dict[str, _Written]] = {}

    def read(self, entry: QueueEntry) -> tuple[dict[str, Limit], dict[str, Limit]]:
        """The queue's limits for users and for groups, by name."""
        for kind in KINDS:
            self._written[entry, kind] = {}
        specs, at = self._specs(entry)
        for index, spec in enumerate(specs):
            written = self._read_one(entry, spec, (*at, index))
            for kind, names in zip(KINDS, (spec.users, spec.groups), strict=True):
                for position, name in enumerate(names):
                    self._check_name(entry, kind, name, (*written.at, kind + "s", position))
                    self._check_against_ancestors(entry, kind, name, written)
                    self._written[entry, kind][name] = written
        return self._limits(entry, "user"), self._limits(entry, "group")

    def _specs(self, entry: QueueEntry) -> tuple[list[LimitSpec], Place]:
        if not entry.above and self._of_partition:
            if not entry.spec.limits:
                return self._of_partition, self._partition_at
            if entry.spec.limits != self._of_partition:
                self._findings.fault(self._partition_at, "the partition's limits differ from root's; keep only one")
        return entry.spec.limits, (*entry.at, "limits")

    def _read_one(self, entry: QueueEntry, spec: LimitSpec, at: Place) -> _Written:
        fault = self._findings.fault
        amounts = read_amounts(spec.maxresources, (*at, "maxresources"), self._findings)
        if not spec.users and not spec.groups:
            fault(at, f"a limit of {entry.path} names neither users nor groups")
        check_count((*at, "maxapplications"), self._findings)
        if not spec.maxapplications and not any(spec.maxresources.values()):
            fault(at, f"a limit of {entry.path} sets neither maxapplications nor maxresources")
        if 0 < (bound := entry.spec.maxapplications) < spec.maxapplications:
            message = f"a limit of {spec.maxapplications} applications is above the {bound} of {entry.path}"
            fault((*at, "maxapplications"), message)
        for name, own, most in excesses(amounts, entry.max):
            message = f"a limit of {name} {own} is above the max of {entry.path}, {most}"
            self._findings.excess((*at, "maxresources", name), message)
        return _Written(entry.path, at, amounts, spec.maxapplications)

    def _check_name(self, entry: QueueEntry, kind: str, name: str, at: Place) -> None:
        earlier, fault = self._written[entry, kind], self._findings.fault
        if name != ANYONE and not LEGAL_NAME[kind].fullmatch(name):
            fault(at, f"{quoted(name)} is not a {kind} name")
        elif name in earlier:
            fault(at, f"{kind} {name} has two limits on {entry.path}")
        elif ANYONE in earlier:
            fault(at, f"{kind} {name} comes after {kind} * on {entry.path}; put * last")
        elif kind == "group" and name == ANYONE and not earlier:
            fault(at, f"group * needs a limit for a named group before it on {entry.path}")

    def _check_against_ancestors(self, entry: QueueEntry, kind: str, name: str, own: _Written) -> None:
        tables = [self._written[above, kind] for above in entry.above]
        bounding = name if any(name in table for table in tables) else ANYONE
        bounds = [table[bounding] for table in tables if bounding in table]
        for bound in bounds:
            for resource, count, most in excesses(own.amounts, bound.amounts):
                self._findings.excess(
                    (*own.at, "maxresources", resource),
                    f"{kind} {name} may use {resource} {count} in {own.queue}, "
                    f"above the {most} of {kind} {bounding} in {bound.queue}",
                )
        if bounds and (nearest := bounds[0]).applications and not 0 < own.applications <= nearest.applications:
            self._findings.fault(
                (*own.at, "maxapplications"),
                f"{kind} {name} needs maxapplications from 1 to {nearest.applications} in {own.queue}, "
                f"the limit of {kind} {bounding} in {nearest.queue}",
            )

    def _max(self, written: _Written) -> dict[str, int]:
        """Those whose limit cannot be read start no pod."""
        return kubernetes_names(written.amounts) | ({PODS: 0} if written.at in self._findings.unread else {})

    def _limits(self, entry: QueueEntry, kind: str) -> dict[str, Limit]:
        return {
            name: Limit(f"{kind} {name}", entry.path, self._max(written), written.applications)
            for name, written in self._written[entry, kind].items()
        }
