"""What an edit of the queues leaves to running work: its place, and the settings of a queue that is gone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from shim.queues.paths import ROOT, lineage_of
from shim.queues.placement import RejectedError, Submission, may_use, place
from shim.queues.tree import Queue, QueueConfig


class Running(NamedTuple):
    app: str
    submission: Submission
    lineage: tuple[Queue, ...]


def after_edit(old: QueueConfig, new: QueueConfig, running: Iterable[Running]) -> QueueConfig:
    """The new configuration, with all that the running applications keep of the old one."""
    new = replace(new, kept={}, homes={})
    if old.built_in or new.built_in:
        return new
    homes, used, leaves = defaultdict[str, list[str]](list), dict[str, Queue](), set[str]()
    new_paths: dict[Hashable, str] = {}
    for app, submission, lineage in running:
        used.update((queue.path, queue) for queue in lineage)
        leaves.add(path := lineage[0].path)
        if (key := submission.key) not in new_paths:
            new_paths[key] = placed_in(new, submission, {})
        if new_paths[key] != path:
            homes[app].insert(0 if path in old.homes.get(app, ())[:1] else len(homes[app]), path)
    renames, kept = _renames(old, new), {}
    for path, queue in used.items():
        if configured := new.queues.get(path):
            if path in leaves and not configured.is_leaf:
                kept[path] = replace(old.kept.get(path, queue), heirs=())
        elif path in old.kept or _is_gone(queue, old, new):
            renamed = (heir for name in (path, *queue.heirs) for heir in _new_names(name, renames, old, used))
            heirs = dict.fromkeys((*renamed, *queue.heirs))
            kept[path] = replace(queue, configured=False, draining=True, fault="", heirs=tuple(heirs))
    return replace(new, kept=kept, homes={app: tuple(paths) for app, paths in homes.items()})


def placed_in(config: QueueConfig, submission: Submission, in_use: Mapping[str, Queue]) -> str:
    """Empty if no queue takes it."""
    with suppress(RejectedError):
        return place(config, submission, in_use)
    return ""


def could_be_in(config: QueueConfig, submission: Submission, path: str, in_use: Mapping[str, Queue]) -> bool:
    """Could the pod have been bound in that queue? Its owner may have rewritten the annotation that says so."""
    if not may_use(config, path, submission):
        return False
    unused = all(rule.name == "fixed" and not path.endswith(rule.value) for rule in config.rules)
    if unused or config.resolve(path, {}).draining:  # no rule gives it to anybody, so it is nobody else's
        return path != ROOT
    if (queue := config.queues.get(path)) and queue.parent and not queue.is_leaf:  # it may have been given children
        if path in lineage_of(placed_in(config, submission, in_use)):
            return True
        config = replace(config, queues={**config.queues, path: replace(queue, is_leaf=True)})
    return any(placed_in(config, replace(submission, queue=name), in_use) == path for name in (submission.queue, path))


def _is_gone(queue: Queue, old: QueueConfig, new: QueueConfig) -> bool:
    """A made queue goes with the parent whose template shaped it, or with the last rule that could make it."""
    return old.nearest_configured(queue.path).path not in new.queues or new.resolve(queue.path, {}).draining


def _new_names(path: str, renames: Mapping[str, str], old: QueueConfig, used: Mapping[str, Queue]) -> list[str]:
    """The queue's new name and the new queues above it. To charge an older queue could make its pods victims."""
    above = old.nearest_configured(path).path
    if above not in renames:
        return []
    names = lineage_of(renames[above] + path.removeprefix(above))
    undone = names[0] in used and path in used[names[0]].heirs  # the pods of both names have counted together
    return [name for name in names if name not in old.queues and (undone or name not in used)]


def _renames(old: QueueConfig, new: QueueConfig) -> dict[str, str]:
    """Pairs a removed queue with an added one where they, and no others, have one of these in common."""
    removed = {path: queue for path, queue in old.queues.items() if path not in new.queues}
    added = {path: queue for path, queue in new.queues.items() if path not in old.queues}
    renames: dict[str, str] = {}

    def parent(queue: Queue) -> str:
        return renames.get(queue.parent or "", queue.parent or "")

    def name(queue: Queue) -> str:
        return queue.path.rpartition(".")[2]

    def settings(queue: Queue) -> Hashable:
        return queue.is_leaf, frozenset(queue.guaranteed.items()), frozenset(queue.max.items()), queue.acl

    def pair(mark: Callable[[Queue], Hashable]) -> bool:
        sides = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
        for side, queues in enumerate((removed, added)):
            for path, queue in queues.items():
                sides[mark(queue)][side].append(path)
        pairs = [(before[0], after[0]) for before, after in sides.values() if len(before) == len(after) == 1]
        renames.update((removed.pop(before).path, added.pop(after).path) for before, after in pairs)
        return bool(pairs)

    for before, after in zip(_fixed_paths(old), _fixed_paths(new), strict=False):
        if before in removed and after in added and len(old.rules) == len(new.rules):
            renames[removed.pop(before).path] = added.pop(after).path
    marks: tuple[Callable[[Queue], Hashable], ...] = (
        lambda queue: (parent(queue), name(queue)),
        lambda queue: (parent(queue), settings(queue)),
        name,
        settings,
        lambda queue: (parent(queue), queue.is_leaf, queue.acl),
    )
    # The surest mark first, and again after each find: a parent's new name helps to pair its children.
    while any(map(pair, marks)):
        pass
    return renames


def _fixed_paths(config: QueueConfig) -> list[str]:
    """For each rule, the queue that it or its parent rule spells out."""
    rules = (rule.parent or rule for rule in config.rules)
    return [f"{ROOT}.{rule.value.removeprefix(ROOT + '.')}" if rule.name == "fixed" else "" for rule in rules]
