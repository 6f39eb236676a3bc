"""Which queue takes an application: YuniKorn's placement rules, run in order, with a reason for every refusal."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from shim.model.membership import NOBODY
from shim.model.selectors import Selector
from shim.queues.paths import MAX_DEPTH, NAME_RULE, RECOVERY_QUEUE, ROOT, is_name, is_qualified, lineage_of
from shim.queues.properties import SUBMIT_NAMESPACES
from shim.queues.rules import NAMESPACE_TAG, PARENT_QUEUE_TAG, Identity, Rule, groups_of, is_provable
from shim.queues.tree import Queue, QueueConfig

__all__ = ["RECOVERY_QUEUE", "RejectedError", "Submission", "place"]

PARENT_QUEUE = "yunikorn.apache.org/parentqueue"
_FALLBACK = "root.default"
_NAME_LABEL = "kubernetes.io/metadata.name"
_GROUPS_SHOWN = 5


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
    namespace_labels: Mapping[str, str] | None = None
    """None while the namespace is not known."""

    @property
    def key(self) -> Hashable:
        """Equal for those that are placed alike, as long as their namespaces do not change."""
        return self.queue, self.user, tuple(self.groups), self.namespace, self.claimed

    def is_from(self, namespaces: Selector) -> bool:
        return selects_namespace(namespaces, self.namespace, self.namespace_labels)


def selects_namespace(selector: Selector, name: str, labels: Mapping[str, str] | None) -> bool:
    if labels is not None:
        return selector.matches(labels)
    # Or `team!=a` would admit team a's pod that is seen before its namespace.
    return all(each.key == _NAME_LABEL and each.accepts(name) for each in selector.requirements)


class RejectedError(Exception):
    """No queue takes the application. The message says why, rule by rule."""

    def __init__(self, message: str, *, refused: bool) -> None:
        super().__init__(message)
        self.refused = refused
        """False if no rule even gave a queue that is open to its namespace."""


class _PassedOverError(Exception):
    """This rule does not place the application; the next may."""


class _RefusedError(_PassedOverError):
    """Although it gave a queue."""


class _NotAdmittedError(_RefusedError):
    """By an ACL."""


class _IllegalError(Exception):
    """This rule ends the search, as by giving something that cannot be a queue."""


def place(config: QueueConfig, submission: Submission, in_use: Mapping[str, Queue] | None = None) -> str:
    """The path of the leaf that takes an application.

    `in_use` holds the queues that exist now although they are not configured, by path. With it, a rule without `create`
    finds a queue that another rule made, and a made queue is never a leaf and a parent at once.
    """
    search = _Search(config, submission, in_use or {})
    refusals: list[tuple[str, Exception]] = []
    for number, rule in enumerate(config.rules, 1):
        try:
            path = search.enter(search.path_by(rule), rule.create)
            if (claimed := submission.claimed) and not all(denial.passes(*claimed) for denial in rule.denials()):
                # To go on would let a pod choose a later rule by what it writes.
                raise _IllegalError(f"its filter denies user {claimed[0]}, whom the pod's user.info gives")
            return path
        except (_PassedOverError, _IllegalError) as refusal:
            refusals.append((f"rule {number} ({rule})", refusal))
            if isinstance(refusal, _IllegalError):
                break
    else:
        if search.find(_FALLBACK):
            try:
                return search.enter(_FALLBACK)
            except _PassedOverError as refusal:
                refusals.append(("last resort", refusal))
    message = "no queue takes the application: " + "; ".join(f"{where}: {why}" for where, why in refusals)
    if any(isinstance(why, _NotAdmittedError) for _, why in refusals):
        message += f". {_taken_for(submission)}"
    raise RejectedError(message, refused=any(type(why) is not _PassedOverError for _, why in refusals))


def _taken_for(submission: Submission) -> str:
    """Who an ACL saw, and how to change that."""
    user, groups = submission.user, submission.groups
    if submission.claimed:
        claim = "" if submission.claimed[0] == NOBODY else f" and not for {submission.claimed[0][:100]}"
        return (
            f"The pod was taken for its service account{claim}, because no webhook guards user.info: admit the group "
            f"system:serviceaccounts:{submission.namespace}, set submitacl '*' with {SUBMIT_NAMESPACES}, "
            "or turn on the webhook"
        )
    if user == NOBODY:
        return "The pod was taken for nobody, because no user is recorded on it: submit it again through the webhook"
    if is_provable("user", user):
        return (
            "The pod was taken for the account that created it: admit that account or, if it is an operator's, "
            "add it to admissionController.accessControl.operatorUsers and submit the job again"
        )
    shown = ", ".join(groups[:_GROUPS_SHOWN]) + (" and more" if groups[_GROUPS_SHOWN:] else "")
    return (
        f"The pod was taken for its submitter, in the groups {shown or user}: "
        "add the user or one of those to the submitacl, or submit it as another user"
    )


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
            error = _RefusedError if rule.filter.deny else _PassedOverError
            raise error(f"its filter leaves out user {self.submission.user}")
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
            raise type(refusal)(f"parent rule ({rule}): {refusal}") from None
        if path == ROOT:
            path = f"{ROOT}.{ROOT}"  # as in YuniKorn; the loader warns of it
        if (queue := self.find(path)) and queue.is_leaf:
            raise _IllegalError(f"parent rule ({rule}) gives {path}, which is a leaf queue")
        return path

    def enter(self, path: str, create: bool = False) -> str:
        """The path, if this user may put an application there."""
        if RECOVERY_QUEUE in (lineage := lineage_of(path)):
            raise _RefusedError(f"queue {RECOVERY_QUEUE} is only for pods found running")
        nearest = next(queue for above in lineage if (queue := self.find(above)))
        if bound := _closed_to_namespace(self.config, path, self.submission):
            raise _PassedOverError(
                f"namespace {self.submission.namespace} lacks the labels that {bound.path} asks for "
                f"({SUBMIT_NAMESPACES}: {bound.properties[SUBMIT_NAMESPACES][:200]})"
            )
        if nearest.path == path and not nearest.is_leaf:
            raise _RefusedError(f"{path} is a parent queue")
        if not may_submit(self.config, path, *self.identity):
            raise _NotAdmittedError(f"no submitacl or adminacl on {path} or above admits user {self.submission.user}")
        if nearest.draining and (not create or self.config.nearest_configured(path).is_leaf):
            raise _RefusedError(f"queue {nearest.path} was removed and is draining")
        if nearest.path != path and nearest.is_leaf:
            raise _IllegalError(f"queue {path} cannot be created below the leaf queue {nearest.path}")
        return path


def may_use(config: QueueConfig, path: str, submission: Submission) -> bool:
    admitted = may_submit(config, path, submission.user, submission.groups)
    return admitted and not _closed_to_namespace(config, path, submission)


def _closed_to_namespace(config: QueueConfig, path: str, submission: Submission) -> Queue | None:
    return next((queue for queue in config.resolve_lineage(path, {}) if not submission.is_from(queue.namespaces)), None)


def may_submit(config: QueueConfig, path: str, user: str, groups: Sequence[str]) -> bool:
    return any(queue.acl.admits(user, groups_of(user, groups)) for queue in config.configured_lineage(path))
