"""Placement rules: each is complete, and the queues that `fixed` rules spell out can be reached."""

from collections.abc import Iterator
from typing import get_args

from shim.queues.paths import NAME_RULE, ROOT, is_name, is_qualified
from shim.queues.reading.access import read_filter
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.outline import QueueEntry
from shim.queues.reading.schema import RuleSpec
from shim.queues.rules import NAMESPACE_TAG, PARENT_QUEUE_TAG, Filter, Rule, RuleName

_NAMES: dict[str, RuleName] = {name: name for name in get_args(RuleName)}
_TAGS = (NAMESPACE_TAG, PARENT_QUEUE_TAG)


def read_rules(specs: list[RuleSpec], at: Place, root: QueueEntry, findings: Findings) -> tuple[Rule, ...]:
    rules = []
    spelled = {(entry.above[0], entry.spec.name): entry for entry in root.walk() if entry.above}
    for index, spec in enumerate(specs):
        faults = len(findings.faults)
        rules.append(_read_rule(spec, (*at, index), root, findings))
        if len(findings.faults) == faults:
            _check_fixed_path(spec, (*at, index), root, spelled, findings)
    return tuple(rules) or (Rule("provided"),)


def _read_rule(spec: RuleSpec, at: Place, root: QueueEntry, findings: Findings) -> Rule:
    name, value = _NAMES.get(spec.name.lower()), spec.value.lower()
    if name is None:
        problem = f"unknown placement rule {quoted(spec.name)}" if spec.name else "a placement rule has no name"
        findings.fault((*at, "name") if spec.name else at, f"{problem}; the rules are {', '.join(_NAMES)}")
    elif name in ("fixed", "tag") and not value:
        findings.fault(at, f"a {name} rule needs a value")
    elif name == "fixed":
        _check_fixed_value(spec, at, findings)
    elif name == "tag" and value not in _TAGS and (meant := findings.meant(value, _TAGS)):
        findings.slip((*at, "value"), f"no application has the tag {quoted(value)}; did you mean {meant}?")
        value = meant  # else the next rule would take the pods, past the limits of their queues
    elif name == "tag" and value not in _TAGS:
        message = f"no application has the tag {quoted(value)} (pod labels are not tags); use {' or '.join(_TAGS)}"
        findings.warn((*at, "value"), message)
    elif name != "tag" and value:
        findings.warn((*at, "value"), f"a {name} rule ignores its value; remove it")
    parent = _read_rule(spec.parent, (*at, "parent"), root, findings) if spec.parent else None
    if parent and (parent.name, parent.value) == ("fixed", ROOT):
        message = "this parent rule puts queues below root.root; remove it to put them below root"
        configured = {child.spec.name.lower() for child in root.children}
        if configured and ROOT not in configured:  # pods would pass those queues by, and their limits
            findings.slip((*at, "parent"), message)
            parent = parent if parent.filter != Filter() else None
        else:
            findings.warn((*at, "parent"), message)
    return Rule(
        name or "provided",
        value if name in ("fixed", "tag") else "",
        spec.create,
        parent,
        read_filter(spec.filter, (*at, "filter"), findings),
    )


def _check_fixed_value(spec: RuleSpec, at: Place, findings: Findings) -> None:
    if not all(map(is_name, spec.value.split("."))):
        findings.fault((*at, "value"), f"{quoted(spec.value)} is not a queue path (each name has {NAME_RULE})")
    elif spec.parent and is_qualified(spec.value.lower()):
        findings.fault((*at, "value"), f"{quoted(spec.value)} starts at root, so its rule cannot have a parent rule")


def _chain(spec: RuleSpec) -> Iterator[RuleSpec]:
    """The topmost parent rule first."""
    if spec.parent:
        yield from _chain(spec.parent)
    yield spec


def _check_fixed_path(
    spec: RuleSpec, at: Place, root: QueueEntry, spelled: dict[tuple[QueueEntry, str], QueueEntry], findings: Findings
) -> None:
    """YuniKorn's check, to the letter: it reads `parent: true` and names as written, and so do its users' files."""
    chain = list(_chain(spec))
    fixed = next((index for index, rule in enumerate(chain) if rule.name != "fixed"), len(chain))
    if not fixed:
        return
    path = ".".join(rule.value.lower() for rule in chain[:fixed])
    path = path if is_qualified(path) else f"{ROOT}.{path}"
    entry = root
    for name in path.split(".")[1:]:
        if entry.is_leaf:
            findings.fault(at, f"the rule needs {path}, but {entry.path} is a leaf; add parent: true there")
            return
        if (entry, name) not in spelled:
            if not spec.create:
                fix = "configure it in lower case, or add create: true"
                findings.fault(at, f"the rule needs queue {path}, which does not exist; {fix}")
            return
        entry = spelled[entry, name]
    flagged = entry is root or entry.spec.parent
    if fixed < len(chain) and not flagged:
        findings.fault(at, f"the rule puts queues below {path}, which needs parent: true")
    elif fixed == len(chain) and flagged:
        findings.fault(at, f"the rule places applications in {path}, which is a parent queue; name a leaf")
    elif fixed == len(chain) and not entry.is_leaf:
        findings.warn(at, f"the rule never places anything, because {path} has children; name a leaf")
