"""Which queue takes an application: YuniKorn's placement rules, run in order, with a reason for every refusal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shim.queues.paths import MAX_DEPTH, NAME_RULE, RECOVERY_QUEUE, ROOT, is_name, is_qualified, lineage_of
from shim.queues.rules import NAMESPACE_TAG, PARENT_QUEUE_TAG, Identity, Rule, groups_of
from shim.queues.tree import Queue, QueueConfig

__all__ = ["RECOVERY_QUEUE", "RejectedError", "Submission", "place"]

PARENT_QUEUE = "yunikorn.apache.org/parentqueue"
_FALLBACK = "root.default"


@dataclass(frozen=True, slots=True)
class Submission:
    queue: str | None
    """The queue that the first pod asks for, if any."""
    user: str
    groups: Sequence[str]
    namespace: str
    namespace_annotations: Mapping[str, str] = field(default_factory=dict)
    claimed: Identity | None = None
    """Who the pod says it is, where that is not believed."""


class RejectedError(Exception):
    """No queue takes the application. The message says why, rule by rule."""


class _PassedOverError(Exception):
    """This rule does not place the application; the next may."""


class _IllegalError(Exception):
    """This rule ends the search, as by giving something that cannot be a queue."""


def place(config: QueueConfig, submission: Submission, in_use: Mapping[str, Queue] | None = None) -> str:
    """The path of the leaf that takes an application.

    `in_use` holds the queues that exist now although they are not configured, by path. With it, a rule without `create`
    finds a queue that another rule made, and a made queue is never a leaf and a parent at once.
    """
    search = _Search(config, submission, in_use or {})
    reasons = []
    for number, rule in enumerate(config.rules, 1):
        try:
            path = search.enter(search.path_by(rule), rule.create)
            if (claimed := submission.claimed) and not all(denial.passes(*claimed) for denial in rule.denials()):
                # To go on would let a pod choose a later rule by what it writes.
                raise _IllegalError(f"its filter denies user {claimed[0]}, whom the pod's user.info gives")
            return path
        except (_PassedOverError, _IllegalError) as refusal:
            reasons.append(f"rule {number} ({rule}): {refusal}")
            if isinstance(refusal, _IllegalError):
                break
    else:
        if search.find(_FALLBACK):
            try:
                return search.enter(_FALLBACK)
            except _PassedOverError as refusal:
                reasons.append(f"last resort: {refusal}")
    raise RejectedError(f"no queue takes the application: {'; '.join(reasons)}")


@dataclass(frozen=True, slots=True)
class _Search:
    config: QueueConfig
    submission: Submission
    in_use: Mapping[str, Queue]

    def find(self, path: str) -> Queue | None:
        return self.config.queues.get(path) or self.in_use.get(path)

    @property
    def identity(self) -> Identity:
        return self.submission.user, groups_of(self.submission.user, self.submission.groups)

    def path_by(self, rule: Rule) -> str:
        text = self._text_by(rule)
        if not rule.filter.passes(*self.identity):
            raise _PassedOverError(f"its filter leaves out user {self.submission.user}")
        # A `fixed` rule keeps its dots, and so does a path from root that a pod or a namespace gives.
        dotted = rule.name == "fixed" or (rule.name != "user" and text.startswith(ROOT + "."))
        text = text if dotted else text.replace(".", "_dot_")
        if not all(map(is_name, text.split("."))):
            raise _IllegalError(f"{text[:200]!r} is not a queue name ({NAME_RULE})")
        path = text.lower() if dotted and is_qualified(text) else f"{self._parent_by(rule.parent)}.{text.lower()}"
        if path.count(".") >= MAX_DEPTH:
            raise _IllegalError(f"the queue would be more than {MAX_DEPTH} levels deep")
        if not rule.create and not self.find(path):
            raise _PassedOverError(f"queue {path} does not exist, and the rule does not create queues")
        return path

    def _text_by(self, rule: Rule) -> str:
        submission = self.submission
        if rule.name == "fixed":
            return rule.value
        if rule.name == "user":
            return submission.user
        if rule.name == "provided":
            text, absent = submission.queue, "the pod names no queue"
        elif rule.value == NAMESPACE_TAG:
            text, absent = submission.namespace, "the pod has no namespace"
        elif rule.value == PARENT_QUEUE_TAG:
            text = submission.namespace_annotations.get(PARENT_QUEUE)
            absent = f"namespace {submission.namespace} has no annotation {PARENT_QUEUE}"
        else:
            text, absent = None, "applications have no such tag"
        if not text:
            raise _PassedOverError(absent)
        return text

    def _parent_by(self, rule: Rule | None) -> str:
        if rule is None:
            return ROOT
        try:
            path = self.path_by(rule)
        except _PassedOverError as refusal:
            raise _PassedOverError(f"parent rule ({rule}): {refusal}") from None
        if path == ROOT:
            path = f"{ROOT}.{ROOT}"  # as in YuniKorn; the loader warns of it
        if (queue := self.find(path)) and queue.is_leaf:
            raise _IllegalError(f"parent rule ({rule}) gives {path}, which is a leaf queue")
        return path

    def enter(self, path: str, create: bool = False) -> str:
        """The path, if this user may put an application there."""
        if RECOVERY_QUEUE in (lineage := lineage_of(path)):
            raise _PassedOverError(f"queue {RECOVERY_QUEUE} is only for pods found running")
        nearest = next(queue for above in lineage if (queue := self.find(above)))
        if nearest.path == path and not nearest.is_leaf:
            raise _PassedOverError(f"{path} is a parent queue")
        if not may_submit(self.config, path, *self.identity):
            raise _PassedOverError(f"no submitacl or adminacl on {path} or above admits user {self.submission.user}")
        if nearest.draining and (not create or self.config.nearest_configured(path).is_leaf):
            raise _PassedOverError(f"queue {nearest.path} was removed and is draining")
        if nearest.path != path and nearest.is_leaf:
            raise _IllegalError(f"queue {path} cannot be created below the leaf queue {nearest.path}")
        return path


def may_submit(config: QueueConfig, path: str, user: str, groups: Sequence[str]) -> bool:
    return any(queue.acl.admits(user, groups_of(user, groups)) for queue in config.configured_lineage(path))
