"""The hierarchy as the file spells it: each queue with its place, its path and its parsed amounts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from shim.queues.paths import MAX_DEPTH, NAME_RULE, RECOVERY_QUEUE, ROOT, is_name
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.resources import Amounts, read_amounts
from shim.queues.reading.schema import QueueSpec


@dataclass(eq=False)
class QueueEntry:
    spec: QueueSpec
    at: Place
    path: str
    above: "tuple[QueueEntry, ...]"
    """Its parent first, root last."""
    guaranteed: Amounts
    max: Amounts
    children: "list[QueueEntry]" = field(default_factory=list)

    @property
    def is_leaf(self) -> bool:
        return bool(self.above) and not self.spec.parent and not self.spec.queues

    def walk(self) -> "Iterator[QueueEntry]":
        """Itself and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


def read_outline(queues: list[QueueSpec], at: Place, findings: Findings) -> QueueEntry:
    """The root of a partition's `queues`. One is put on top unless it is there already."""
    if len(queues) == 1 and queues[0].name.lower() == ROOT:
        root = QueueEntry(queues[0], (*at, 0), ROOT, (), {}, {})
        if root.spec.resources.guaranteed or root.spec.resources.max:
            findings.fault((*root.at, "resources"), "root cannot have guaranteed or max: its size is the cluster's")
        _add_children(root, root.spec.queues, (*root.at, "queues"), findings)
        return root
    root = QueueEntry(QueueSpec(name=ROOT), at, ROOT, (), {}, {})
    _add_children(root, queues, at, findings)
    for child in root.children:
        if child.spec.name.lower() == ROOT:
            findings.slip(child.at, "this queue has siblings, so it becomes root.root; move them into its queues")
            for sibling in root.children if child.spec.limits or child.spec.maxapplications else ():
                if sibling is not child:
                    findings.slip((*sibling.at, "name"), f"root's limits do not reach {sibling.path}", holds=True)
    return root


def _add_children(parent: QueueEntry, specs: list[QueueSpec], at: Place, findings: Findings) -> None:
    above = (parent, *parent.above)
    if specs and len(above) >= MAX_DEPTH:
        findings.fault(at, f"queues are nested deeper than the limit of {MAX_DEPTH} levels")
        return
    taken = set()
    for index, spec in enumerate(specs):
        here, path = (*at, index), f"{parent.path}.{spec.name[:64].lower()}"
        if not spec.name:
            findings.fault(here, f"a queue below {parent.path} has no name")
        elif not is_name(spec.name):
            findings.fault((*here, "name"), f"{quoted(spec.name)} is not a queue name ({NAME_RULE}; no dot)")
        elif path in taken:
            findings.fault((*here, "name"), f"queue {path} is there twice (case does not count)")
        elif path == RECOVERY_QUEUE:
            findings.warn((*here, "name"), f"{path} only holds pods that were found running; choose another name")
        taken.add(path)
        guaranteed = read_amounts(spec.resources.guaranteed, (*here, "resources", "guaranteed"), findings)
        maximum = read_amounts(spec.resources.max, (*here, "resources", "max"), findings)
        child = QueueEntry(spec, here, path, above, guaranteed, maximum)
        parent.children.append(child)
        _add_children(child, spec.queues, (*here, "queues"), findings)
