"""Turns the outline into queues: properties, templates and access lists, with a warning for what would do nothing."""

from shim.queues.properties import PROPERTIES, SORT_POLICY, UNSUPPORTED_PROPERTIES, inherited
from shim.queues.reading.access import read_acl
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.limits import LimitReader
from shim.queues.reading.outline import Entry
from shim.queues.reading.resources import in_force, read_amounts
from shim.queues.reading.schema import Properties
from shim.queues.rules import Acl
from shim.queues.tree import Queue, Template, new_queue

_NOBODY = Acl()


def read_queues(root: Entry, limits: LimitReader, findings: Findings) -> dict[str, Queue]:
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


def _read_queue(entry: Entry, above: list[Queue], limits: LimitReader, findings: Findings) -> Queue:
    spec, at = entry.spec, entry.at
    properties = _read_properties(spec.properties, (*at, "properties"), findings)
    template = _read_template(entry, findings)
    if above:
        properties = inherited(above[0].properties) | properties
        template = template or above[0].template
    user_limits, group_limits = limits.read(entry)
    return new_queue(
        entry.path,
        properties,
        is_leaf=entry.is_leaf,
        configured=True,
        guaranteed=in_force(entry.guaranteed, (*at, "resources", "guaranteed"), findings),
        max=in_force(entry.max, (*at, "resources", "max"), findings),
        max_applications=spec.maxapplications,
        template=None if entry.is_leaf else template,
        acl=_read_access(entry, above, findings),
        user_limits=user_limits,
        group_limits=group_limits,
    )


def _read_access(entry: Entry, above: list[Queue], findings: Findings) -> Acl:
    at = (*entry.at, "submitacl")
    submit = read_acl(entry.spec.submitacl, at, findings)
    open_above = next((queue for queue in above if queue.acl.everyone), None)
    if open_above and (submit.users or submit.groups):
        findings.warn(at, f"this list keeps nobody out, because {open_above.path} admits everyone; remove the * there")
    return submit | read_acl(entry.spec.adminacl, (*entry.at, "adminacl"), findings)


def _read_template(entry: Entry, findings: Findings) -> Template | None:
    spec, at = entry.spec.childtemplate, (*entry.at, "childtemplate")
    resources = spec.resources
    texts = (*spec.properties.values(), *resources.guaranteed.values(), *resources.max.values())
    if not spec.maxapplications and not any(texts):
        return None
    if entry.is_leaf:
        findings.warn(at, f"childtemplate has no effect on the leaf {entry.path}; add parent: true")
        return None
    guaranteed, maximum = (
        in_force(read_amounts(quantities, (*at, "resources", key), findings), (*at, "resources", key), findings)
        for key, quantities in (("guaranteed", resources.guaranteed), ("max", resources.max))
    )
    properties = _read_properties(spec.properties, (*at, "properties"), findings)
    return Template(guaranteed, maximum, spec.maxapplications, properties)


def _read_properties(written: Properties, at: Place, findings: Findings) -> dict[str, str]:
    properties = {key: value for key, value in written.items() if value is not None}
    for key, value in properties.items():
        if problem := _problem(key, value, findings):
            findings.warn((*at, key), problem)
    return properties


def _problem(key: str, value: str, findings: Findings) -> str | None:
    if key in UNSUPPORTED_PROPERTIES:
        return f"{key} is not supported: {UNSUPPORTED_PROPERTIES[key]}; remove it"
    if key not in PROPERTIES:
        return f"unknown property {quoted(key)} is ignored; {findings.suggest(key, PROPERTIES, 'remove it')}"
    if (key, value) == (SORT_POLICY, "stateaware"):
        return "stateaware now means fifo; write fifo"
    try:
        PROPERTIES[key].read(value)
    except ValueError as error:
        return f"{key}: {quoted(value)} is ignored and the default applies; {error}"
    return None
