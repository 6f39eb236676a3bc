"""Which queue an application is in, and which limits follow from that. One that runs keeps its queue."""

from collections.abc import Hashable, Mapping
from functools import reduce
from operator import and_
from sys import intern

from msgspec.structs import replace

from shim.cache.application import LEFT_IN, QUEUE_ACCOUNT, SHARE_OF, App, is_generated
from shim.cache.listers import Listers
from shim.model.flavor_keys import flavor_keys
from shim.model.pod import Pod
from shim.model.selectors import EVERYTHING
from shim.queues.draining import could_be_in, placed_in
from shim.queues.paths import ROOT
from shim.queues.placement import RECOVERY_QUEUE, RejectedError, Submission, place
from shim.queues.tree import Limit, Queue, QueueConfig


def submission_of(pod: Pod, listers: Listers) -> Submission:
    who, annotations = pod.membership, listers.namespace_annotations(pod.namespace)
    labels = listers.namespace_labels(pod.namespace) or None
    return Submission(who.queue, who.user, who.groups, pod.namespace, annotations, who.claimed, labels)


def placed(app: App, config: QueueConfig, in_use: Mapping[str, Queue], listers: Listers) -> App:
    """With the queues and limits that this configuration gives it. `in_use` are the queues that hold an application."""
    pod, rejection = app.origin, ""
    submission = submission_of(pod, listers)
    follows_rules = app.generated and app.key == app.rules_key
    path = "" if follows_rules else _home(config, in_use, pod, app.rules_key, submission)
    seen_there = path in config.homes.get(app.rules_key, ()) or (
        app.lineage and app.queue.path == path and not app.unconfirmed
    )
    unconfirmed = bool(path and not seen_there and not could_be_in(config, submission, path, in_use))
    if unconfirmed or not path:
        try:
            path = place(config, submission, in_use)
        except RejectedError as error:
            path, rejection = RECOVERY_QUEUE, str(error)
    elif path not in config.kept and config.resolve(path, {}).draining:  # nobody knows what it was guaranteed
        unconfirmed = not _is_from_before_queues(config, pod)
    annotations = submission.namespace_annotations
    lineage = config.resolve_lineage(path, annotations)
    charged = {queue.path: queue for queue in lineage}
    for queue in lineage:
        for heir in queue.heirs:
            charged.setdefault(heir, config.resolve(heir, annotations, leaf=queue.is_leaf and heir == queue.heirs[0]))
    of_queues = (Limit(QUEUE_ACCOUNT, queue.path, queue.max, queue.max_applications) for queue in charged.values())
    who = submission.user, submission.groups, submission.claimed
    leaf = lineage[0]
    of_heirs = (each for heir in leaf.heirs[:1] for each in config.limits(heir, *who) if each.queue not in leaf.lineage)
    share = [Limit(SHARE_OF + submission.user, leaf.path, {}, 0)] if leaf.halflife else []
    limits = (*of_queues, *config.limits(leaf.path, *who), *of_heirs, *share)
    keys = flavor_keys((*(limit.max for limit in limits), *(queue.guaranteed for queue in lineage)))
    app = replace(app, nodes=reduce(and_, (queue.nodes for queue in lineage), EVERYTHING), flavor_keys=keys)
    return replace(app, lineage=lineage, limits=limits, rejection=rejection, unconfirmed=unconfirmed)


def grounds_of(app: App, config: QueueConfig) -> Hashable:
    """All that `placed` reads of an application."""
    pod, who = app.origin, app.origin.membership
    submitted = pod.namespace, who.queue, who.user, who.groups, who.claimed
    home = bool(pod.node), who.recorded_queue, config.homes.get(app.rules_key), app.queue.path, app.unconfirmed
    return submitted, home, app.generated and app.key == app.rules_key


def placed_like(app: App, other: App) -> App:
    """The same as `placed`, given its answer for an application with the same grounds."""
    return replace(
        app,
        nodes=other.nodes,
        flavor_keys=other.flavor_keys,
        lineage=other.lineage,
        limits=other.limits,
        rejection=other.rejection,
        unconfirmed=other.unconfirmed,
    )


def key_of(
    pod: Pod, key: str, app: App | None, config: QueueConfig, in_use: Mapping[str, Queue], listers: Listers
) -> str:
    """A generated application follows the rules, so its pods that run in another queue form one of their own."""
    if not (pod.node and config.custom and is_generated(key)):
        return key
    if app and app.queue.path == pod.membership.recorded_queue:
        return key
    home = _home(config, in_use, pod, key, submission := submission_of(pod, listers))
    if not home or home == (app.queue.path if app else placed_in(config, submission, in_use)):
        return key
    return intern(key + LEFT_IN + home)


def _home(config: QueueConfig, in_use: Mapping[str, Queue], pod: Pod, key: str, submission: Submission) -> str:
    """The queue that a running pod keeps. Empty if it goes where the rules put it."""
    if not (pod.node and config.custom):
        return ""
    homes, recorded = config.homes.get(key, ()), pod.membership.recorded_queue
    if not recorded:  # another scheduler bound it
        return homes[0] if homes else ""
    # One that was bound before there were queues joins the queue that is now written for it.
    before_queues = recorded not in homes and _is_from_before_queues(config, pod)
    return "" if before_queues and placed_in(config, submission, in_use) else recorded


def _is_from_before_queues(config: QueueConfig, pod: Pod) -> bool:
    path = pod.membership.recorded_queue
    return path == f"{ROOT}.{pod.namespace}" and path not in config.queues and path not in config.kept
