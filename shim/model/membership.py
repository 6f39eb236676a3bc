"""Which application, queue and gang a pod says it belongs to, in YuniKorn's labels and annotations."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from shim.model.memos import memo
from shim.model.selectors import Labels
from shim.model.wire import interner

YUNIKORN = "yunikorn.apache.org/"
APP_ID = YUNIKORN + "app-id"
QUEUE = YUNIKORN + "queue"
USER_INFO = YUNIKORN + "user.info"
TASK_GROUPS = YUNIKORN + "task-groups"
TASK_GROUP_NAME = YUNIKORN + "task-group-name"
GANG_PARAMETERS = YUNIKORN + "schedulingPolicyParameters"
PLACEHOLDER = YUNIKORN + "placeholder"
USER_LABEL = YUNIKORN + "username"
ALLOW_PREEMPTION = YUNIKORN + "allow-preemption"
RECORDED_QUEUE = "shim-scheduler/queue"
PLACEHOLDER_OF = "shim-scheduler/gang"
HOLD = "shim-scheduler/hold"
PRIORITY = "shim-scheduler/priority"
MIN_MEMBERS = "shim-scheduler/min-members"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
NOBODY = "nobody"
_WHOLE_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")
_shared: Callable[["Membership"], "Membership"] = interner()


class MembershipAnnotations(Struct, frozen=True, gc=False):
    app_id: str = field(default="", name=APP_ID)
    queue: str = field(default="", name=QUEUE)
    user_info: str = field(default="", name=USER_INFO)
    task_groups: str = field(default="", name=TASK_GROUPS)
    task_group: str = field(default="", name=TASK_GROUP_NAME)
    gang_parameters: str = field(default="", name=GANG_PARAMETERS)
    placeholder: str = field(default="", name=PLACEHOLDER)
    yunikorns_placeholder: str = field(default="", name=f"internal.{PLACEHOLDER}")
    placeholder_of: str = field(default="", name=PLACEHOLDER_OF)
    allow_preemption: str = field(default="", name=ALLOW_PREEMPTION)
    recorded_queue: str = field(default="", name=RECORDED_QUEUE)
    hold: str = field(default="", name=HOLD)
    priority: str = field(default="", name=PRIORITY)


class Membership(Struct, frozen=True, cache_hash=True, gc=False):
    app_id: str = ""
    queue: str = ""
    user: str = NOBODY
    groups: tuple[str, ...] = (NOBODY,)
    recorded_queue: str = ""
    """What our Binding wrote. It means nothing on a pod that is not bound."""
    allow_preemption: bool | None = None
    task_groups: str = ""
    task_group: str = ""
    gang_parameters: str = ""
    placeholder: bool = False
    placeholder_of: str = ""
    held: bool = False
    promotion: int = 0
    """Orders it within its leaf queue, the highest first. No other queue may feel it."""
    bad_promotion: bool = False
    conflict: str = ""
    """Set where the pod's labels and annotations disagree with each other."""
    claimed: tuple[str, tuple[str, ...]] | None = None
    """The user and groups of a `user.info` that is not believed. They can only cost the pod something."""
    queue_is_groups: bool = False
    """The pod names no queue, and `queue` is that of its PodGroup."""


class UserInfo(Struct, omit_defaults=True):
    user: str = ""
    groups: list[str] | None = None


def parse_flag(text: str) -> bool | None:
    """As Go's strconv.ParseBool, which YuniKorn uses, and in the other words whose meaning is plain."""
    word = text.strip().lower()
    return (
        True if word in ("1", "t", "true", "yes", "on") else False if word in ("0", "f", "false", "no", "off") else None
    )


def read_membership(labels: Labels, notes: MembershipAnnotations) -> Membership:
    return _read(notes, *map(labels.get, _LABELS))


_LABELS = APP_ID, "applicationId", "spark-app-selector", QUEUE, "queue", USER_LABEL
"""Only these are in the memo's key, because each pod of an indexed Job has labels of its own."""


@memo(maxsize=2048)
def _read(notes: MembershipAnnotations, *labels: str | None) -> Membership:
    app_id, short_app_id, spark_id, queue, short_queue, user_label = labels
    app_ids, queues = _given(app_id, notes.app_id, short_app_id), _given(queue, notes.queue, short_queue)
    conflicts = [f"{what} ({', '.join(all_)})" for what, all_ in (("ids", app_ids), ("queues", queues)) if all_[1:]]
    user, groups = _identity(notes.user_info, user_label or "")
    promotion = int(notes.priority.strip()) if _WHOLE_NUMBER.fullmatch(notes.priority) else None
    return _shared(
        Membership(
            app_id=app_ids[0] if app_ids else spark_id or "",
            queue=queues[0] if queues else "",
            user=user,
            groups=groups,
            recorded_queue=notes.recorded_queue,
            allow_preemption=parse_flag(notes.allow_preemption),
            task_groups=notes.task_groups,
            task_group=notes.task_group,
            gang_parameters=notes.gang_parameters,
            placeholder=bool(parse_flag(notes.yunikorns_placeholder or notes.placeholder)),
            placeholder_of=notes.placeholder_of,
            held=bool(notes.hold) and parse_flag(notes.hold) is not False,
            promotion=promotion or 0,
            bad_promotion=bool(notes.priority) and promotion is None,
            conflict=" and ".join(conflicts),
        )
    )


@memo(maxsize=2048)
def as_service_account(membership: Membership, namespace: str, name: str) -> Membership:
    """With the user and groups that the API server gives that account."""
    groups = "system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"
    claimed = membership.claimed or (membership.user, membership.groups)
    return replace(membership, user=f"system:serviceaccount:{namespace}:{name}", groups=groups, claimed=claimed)


@memo(maxsize=2048)
def in_queue_of_group(membership: Membership, queue: str) -> Membership:
    """A queue that the pod itself names wins."""
    if membership.queue and not membership.queue_is_groups:
        return membership
    return replace(membership, queue=queue, queue_is_groups=bool(queue))


def stray_queue(workload: Mapping[str, Any], template: Mapping[str, Any]) -> str:
    """What to say of a workload that names a queue where its pods do not inherit it. The words follow its name."""
    if (queue := _named_queue(workload)) and not _named_queue(template):
        return f"names the queue {queue[:200]}, but its pods do not: put that in the metadata of its pod template"
    return ""


def _named_queue(body: Mapping[str, Any]) -> str:
    metadata = body.get("metadata") or {}
    labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
    return next(iter(_given(labels.get(QUEUE), notes.get(QUEUE), labels.get("queue"))), "")


def _given(*sources: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, sources)))


def parse_user_info(text: str) -> UserInfo:
    try:
        return msgspec.json.decode(text, type=UserInfo) if text else UserInfo()
    except msgspec.MsgspecError:
        return UserInfo()


def _identity(user_info: str, label: str) -> tuple[str, tuple[str, ...]]:
    info = parse_user_info(user_info) if user_info else UserInfo(label)
    user = info.user or NOBODY
    return user, tuple(info.groups or (user,))
