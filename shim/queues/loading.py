"""Loads a queues.yaml. Each finding has its line and its fix, and is of one of three kinds.

A fault leaves nothing to run with. A slip is a limit or protection whose meaning is not plain, in a file that YuniKorn
takes: it is refused as an edit, but a scheduler that finds it at start runs with the protective reading. A warning
marks what has no effect and lets nothing through.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shim.model.yaml_tree import Document, DocumentError, Finding
from shim.queues.reading.document import Place, read_documents
from shim.queues.reading.findings import Findings, finding, in_order, quoted, repeated_keys
from shim.queues.reading.limits import LimitReader
from shim.queues.reading.outline import read_outline
from shim.queues.reading.placement_rules import read_rules
from shim.queues.reading.queues import read_queues
from shim.queues.reading.quota_sums import check_bounds
from shim.queues.reading.resources import kubernetes_names, yunikorn_name
from shim.queues.reading.schema import NodeSortSpec, PartitionSpec
from shim.queues.reading.schema_check import read_shape
from shim.queues.spelling import resource_problem
from shim.queues.tree import DEFAULT_CONFIG, QueueConfig

__all__ = ["Finding", "Loaded", "load_queues"]

NO_QUEUES = "none"
"""The whole text of a file that asks for no queues on purpose."""
_DEFAULT_PARTITION = "default"


@dataclass(frozen=True, slots=True)
class Loaded:
    config: QueueConfig | None
    """None if, and only if, there are faults."""
    faults: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    slips: tuple[Finding, ...] = ()
    asks_for_none: bool = False

    @property
    def errors(self) -> tuple[Finding, ...]:
        """Why the file is refused as an edit."""
        return in_order([*self.faults, *self.slips])


def load_queues(text: str | None, documents: Iterator[Document] | None = None) -> Loaded:
    """No text, one with only comments, and `NO_QUEUES` give `DEFAULT_CONFIG`. `documents` saves parsing it again."""
    documents = documents or read_documents(text or "")
    try:
        document = next(documents, None)
    except DocumentError as error:
        return Loaded(None, (error.finding,))
    if document is None:
        return Loaded(DEFAULT_CONFIG)
    if document.root.value == NO_QUEUES:
        return Loaded(DEFAULT_CONFIG, asks_for_none=True)
    findings = Findings(document, repeated_keys(document))
    config = _read_partitions(read_shape(findings).partitions, findings)
    try:
        ignored_from = next((later.root.line for later in documents), None)
    except DocumentError as error:
        ignored_from = error.finding.line
    if ignored_from:
        findings.slips.append(finding(ignored_from, "only the first YAML document is read; remove the others"))
    config = replace(config.evicting_nobody() if findings.slips else config, text=text or "")
    faults, warnings, slips = map(in_order, (findings.faults, findings.warnings, findings.slips))
    return Loaded(None if faults else config, faults, warnings, slips)


def _read_partitions(partitions: list[PartitionSpec], findings: Findings) -> QueueConfig:
    configs: dict[str, QueueConfig] = {}
    for index, spec in enumerate(partitions):
        at, name = ("partitions", index), spec.name.lower() or _DEFAULT_PARTITION
        if name in configs:
            findings.fault((*at, "name"), f"partition {quoted(name)} is there twice (case does not count)")
        if name == _DEFAULT_PARTITION:
            configs[name] = _read_partition(spec, at, findings)
        else:
            configs[name] = _read_partition(spec, at, replace(findings, slips=[], warnings=[]))
            findings.warn(at, f"partition {quoted(spec.name)} stays idle: pods go to the partition named default")
    if _DEFAULT_PARTITION in configs:
        return configs[_DEFAULT_PARTITION]
    place = ("partitions", 0, "name") if partitions else ("partitions",)
    findings.slip(place, "no queue takes any pod; add a partition named default")
    return _read_partition(PartitionSpec(queues=[]), (), Findings(findings.document))


def _read_partition(spec: PartitionSpec, at: Place, findings: Findings) -> QueueConfig:
    if spec.queues is None:
        findings.fault(at, "the partition has no queues; add them, or queues: []")
        findings.damaged.add((*at, "queues"))
    root = read_outline(spec.queues or [], (*at, "queues"), findings)
    check_bounds(root, findings)
    _warn_of_unsupported(spec, at, findings)
    return QueueConfig(
        queues=read_queues(root, LimitReader(spec.limits, (*at, "limits"), findings), findings),
        rules=read_rules(spec.placementrules, (*at, "placementrules"), root, findings),
        text="",
        preemption_enabled=spec.preemption.enabled,
        binpacking=spec.nodesortpolicy.type == "binpacking",
        resource_weights=_read_node_sort(spec.nodesortpolicy, (*at, "nodesortpolicy"), findings),
    )


def _read_node_sort(spec: NodeSortSpec, at: Place, findings: Findings) -> dict[str, float]:
    if spec.type not in ("", "fair", "binpacking"):
        findings.fault((*at, "type"), f"node sort type {quoted(spec.type)} is neither fair nor binpacking")
    weights = {name: weight for name, weight in spec.resourceweights.items() if weight is not None}
    for name, weight in weights.items():
        if fix := resource_problem(yunikorn_name(name)):
            findings.warn((*at, "resourceweights", name), f"no pod asks for {quoted(name)}; {fix}")
        if weight < 0:
            findings.fault((*at, "resourceweights", name), f"the weight of {name} is negative")
    weights = {yunikorn_name(name): weights.get(yunikorn_name(name), weight) for name, weight in weights.items()}
    return kubernetes_names(weights) if weights else dict(DEFAULT_CONFIG.resource_weights)


def _warn_of_unsupported(spec: PartitionSpec, at: Place, findings: Findings) -> None:
    if spec.preemption.quotapreemptionenabled:
        findings.warn(
            (*at, "preemption", "quotapreemptionenabled"),
            "quota preemption is not supported: a queue above its max only starts no more pods; remove it",
        )
    if spec.usergroupresolver.type:
        findings.warn(
            (*at, "usergroupresolver"),
            f"the {quoted(spec.usergroupresolver.type)} resolver is not supported: groups come from the pod's "
            "user.info annotation; run shim admission to record them",
        )
