"""Turns the outline into queues: properties, templates and access lists, with a finding for what would do nothing."""

import re

from shim.queues.properties import ORDER_PROPERTIES, PROPERTIES, SORT_POLICY, UNSUPPORTED_PROPERTIES, inherited
from shim.queues.reading.access import read_acl
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.limits import LimitReader
from shim.queues.reading.outline import QueueEntry
from shim.queues.reading.resources import check_count, guarantee, kubernetes_names, read_amounts
from shim.queues.reading.schema import Properties
from shim.queues.rules import Acl
from shim.queues.tree import Queue, Template, new_queue

_NOBODY = Acl()
_OUR_DOMAINS = re.compile(r"^(yunikorn[\w.]*|shim-scheduler)/")
_GUARDING = re.compile(r"preempt|evict|^(priority|gang)(\.|$)")
_LIMITING_KEYS = ("max", "maxapplications", "maxresources", "guaranteed", "resources", "limits", "submitacl")


def read_queues(root: QueueEntry, limits: LimitReader, findings: Findings) -> dict[str, Queue]:
    queues: dict[str, Queue] = {}
    closed = []
    for entry in root.walk():
        above = [queues[ancestor.path] for ancestor in entry.above]
        queue = queues[entry.path] = _read_queue(entry, above, limits, findings)
        if not entry.children and all(one.acl == _NOBODY for one in (queue, *above)):
            closed.append(entry)
    if closed:
        others = f" and {len(closed) - 1} more" if len(closed) > 1 else ""
        message = f"nobody may submit to {closed[0].path}{others}; set submitacl there or above ('*' admits everyone)"
        findings.warn(closed[0].at, message)
    return queues


def _read_queue(entry: QueueEntry, above: list[Queue], limits: LimitReader, findings: Findings) -> Queue:
    spec, at = entry.spec, entry.at
    properties = _read_properties(spec.properties, (*at, "properties"), findings)
    template = _read_template(entry, findings)
    if above:
        properties = inherited(above[0].properties) | properties
        template = template or above[0].template
    user_limits, group_limits = limits.read(entry)
    check_count((*at, "maxapplications"), findings)
    return new_queue(
        entry.path,
        properties,
        is_leaf=entry.is_leaf,
        configured=True,
        guaranteed=guarantee(entry.guaranteed),
        max=kubernetes_names(entry.max),
        max_applications=spec.maxapplications,
        template=None if entry.is_leaf else template,
        acl=_read_access(entry, above, findings),
        user_limits=user_limits,
        group_limits=group_limits,
        fault=_fault(entry, findings) or (above[0].fault if above else ""),
    )


def _fault(entry: QueueEntry, findings: Findings) -> str:
    keys = ("name", "resources", "maxapplications", "properties", *(["childtemplate"] if entry.is_leaf else []))
    return next(filter(None, (findings.unread.get((*entry.at, key)) for key in keys)), "")


def _read_access(entry: QueueEntry, above: list[Queue], findings: Findings) -> Acl:
    at = (*entry.at, "submitacl")
    submit = read_acl(entry.spec.submitacl, at, findings)
    open_above = next((queue for queue in above if queue.acl.everyone), None)
    if open_above and (submit.users or submit.groups):
        findings.warn(at, f"this list keeps nobody out, because {open_above.path} admits everyone; remove the * there")
    return submit | read_acl(entry.spec.adminacl, (*entry.at, "adminacl"), findings)


def _read_template(entry: QueueEntry, findings: Findings) -> Template | None:
    spec, at = entry.spec.childtemplate, (*entry.at, "childtemplate")
    resources = spec.resources
    check_count((*at, "maxapplications"), findings)
    texts = (*spec.properties.values(), *resources.guaranteed.values(), *resources.max.values())
    if not spec.maxapplications and not any(texts):
        if texts:
            findings.slip(at, "no key of this childtemplate has a value", holds=bool(resources.max))
        return Template(fault=findings.unread[at]) if at in findings.unread else None
    if entry.is_leaf:
        message = f"childtemplate has no effect on the leaf {entry.path}; add parent: true, or remove it"
        findings.slip(at, message, holds=bool(resources.max or spec.maxapplications))
        return None
    guaranteed = guarantee(read_amounts(resources.guaranteed, (*at, "resources", "guaranteed"), findings))
    maximum = kubernetes_names(read_amounts(resources.max, (*at, "resources", "max"), findings))
    properties = _read_properties(spec.properties, (*at, "properties"), findings)
    return Template(guaranteed, maximum, spec.maxapplications, properties, findings.unread.get(at, ""))


def _read_properties(written: Properties, at: Place, findings: Findings) -> dict[str, str]:
    for key, value in written.items():
        if key in UNSUPPORTED_PROPERTIES:
            findings.warn((*at, key), f"{key} is not supported: {UNSUPPORTED_PROPERTIES[key]}; remove it")
        elif key in PROPERTIES:
            _check_value(key, value or "", (*at, key), findings)
        else:
            _check_unknown(key, (*at, key), findings)
    return {key: value for key, value in written.items() if value is not None}


def _check_value(key: str, value: str, at: Place, findings: Findings) -> None:
    if (key, value) == (SORT_POLICY, "stateaware"):
        findings.warn(at, "stateaware now means fifo; write fifo")
    try:
        PROPERTIES[key].read(value)
    except ValueError as error:
        if key in ORDER_PROPERTIES:
            findings.warn(at, f"{key}: {quoted(value)} is ignored and the default applies; {error}")
        else:
            findings.slip(at, f"{key} cannot be {quoted(value)}; {error}", holds=PROPERTIES[key].role == "confines")


def _check_unknown(key: str, at: Place, findings: Findings) -> None:
    """People keep notes in properties, so only a key that looks like a limit or protection is a slip."""
    name = _OUR_DOMAINS.sub("", key.lower())
    meant = findings.meant(name, [*PROPERTIES, *UNSUPPORTED_PROPERTIES, *_LIMITING_KEYS])
    fix = f"did you mean {meant}?" if meant else "remove it"
    if meant in _LIMITING_KEYS:
        findings.slip(at, f"{quoted(key)} is not a property; move {meant} out of properties", holds=True)
    elif meant in PROPERTIES and meant not in ORDER_PROPERTIES:
        findings.slip(at, f"unknown property {quoted(key)}; {fix}", holds=PROPERTIES[meant].role == "confines")
    elif not meant and _GUARDING.search(name):
        findings.slip(at, f"unknown property {quoted(key)}; {fix}")
    else:
        findings.warn(at, f"unknown property {quoted(key)} is ignored; {fix}")
