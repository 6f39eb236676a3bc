"""Gives a pod the selector of its release's node pool. Autoscalers know of the pool only through the pod."""

from typing import Any

from shim.model.selectors import Selector
from shim.webhook.kinds import Object, at

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def confine(spec: Object, pool: Selector) -> dict[str, Any]:
    """A merge patch for the spec. What `nodeSelector` cannot say goes into the node affinity."""
    own = at(spec, ("nodeSelector",))
    labels, expressions = dict(own), []
    for each in pool.requirements:
        is_equality = each.operator == "In" and len(each.values) == 1
        if not (is_equality and labels.setdefault(each.key, each.values[0]) == each.values[0]):
            values = {"values": list(each.values)} if each.values else {}
            expressions.append({"key": each.key, "operator": each.operator, **values})
    patch: dict[str, Any] = {"nodeSelector": labels} if labels != own else {}
    if expressions:
        terms = at(spec, ("affinity", "nodeAffinity", _REQUIRED)).get("nodeSelectorTerms") or []
        narrowed = [_narrowed(term, expressions) for term in terms] or [{"matchExpressions": expressions}]
        if narrowed != terms:
            patch["affinity"] = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": narrowed}}}
    return patch


def _narrowed(term: Object, expressions: list[dict[str, Any]]) -> Object:
    if not any(term.values()):  # an empty term selects no node, and must not come to select the pool
        return term
    own = term.get("matchExpressions") or []
    return {**term, "matchExpressions": own + [each for each in expressions if each not in own]}
