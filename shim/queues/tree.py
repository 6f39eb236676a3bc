"""A loaded queue configuration: immutable, and free of usage, which the cache keeps.

Resources have their Kubernetes names and the units of `shim.model.quantity`. An empty mapping is unset, a resource
that a `max` does not name is unlimited, and a `max_applications` of 0 is no limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from shim.model.cached import cached_property
from shim.model.flavor_keys import flavor_keys
from shim.model.quantity import CPU, MEMORY
from shim.model.selectors import EVERYTHING, Selector
from shim.queues.namespace_quota import namespace_quota
from shim.queues.paths import RECOVERY_QUEUE, ROOT, is_path, lineage_of
from shim.queues.properties import SUBMIT_NAMESPACES, fields_of, protected, reaching_made_queues
from shim.queues.rules import ANYONE, NAMESPACE_TAG, Acl, Identity, Rule, groups_of, is_provable

Resources = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Template:
    """The shape of the leaves that rules make below a parent."""

    guaranteed: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    max_applications: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""


@dataclass(frozen=True, slots=True)
class Limit:
    """What an account may use in a queue and below it. `(account, queue)` identifies it."""

    account: str
    """`user sue`, `group dev` or `group *`."""
    queue: str
    max: Resources
    max_applications: int


@dataclass(frozen=True, slots=True)
class Queue:
    path: str
    parent: str | None
    lineage: tuple[str, ...]
    """Its own path first, root last."""
    is_leaf: bool
    configured: bool
    draining: bool = False
    """An edit removed it or gave it children, or no rule could make it any more. It keeps the applications it has."""
    heirs: tuple[str, ...] = ()
    """If it drains because it was renamed: the new queues that its pods count in as well."""
    guaranteed: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    max_applications: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)
    """As written, with those inherited. The fields up to `template` are their meaning."""
    fair: bool = False
    sort_by_priority: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption_policy: Literal["default", "fence", "disabled"] = "default"
    preemption_delay: float = 30.0
    preempts_inside: bool = False
    reclaims_any: bool = False
    breaks_budgets: bool = False
    preemption_grace: float = 600.0
    min_run_time: float = 0.0
    halflife: float = 0.0
    application_grace: float = 0.0
    default_run_time: float = 0.0
    longest_run_time: float = 0.0
    strict_gangs: bool = True
    gang_grace: float = 0.0
    namespaces: Selector = EVERYTHING
    nodes: Selector = EVERYTHING
    state: Literal["open", "draining", "paused"] = "open"
    """These three are its own, and bind the queues below it too: check every queue of a lineage."""
    template: Template | None = None
    """Its own or the nearest ancestor's; None on a leaf."""
    acl: Acl = field(default_factory=Acl)
    """Its own submit and admin lists, without its ancestors'."""
    user_limits: Mapping[str, Limit] = field(default_factory=dict)
    group_limits: Mapping[str, Limit] = field(default_factory=dict)
    """Both by name or `*`, in the file's order."""
    fault: str = ""
    """Why its limits cannot be read. It starts no pod until they can."""

    @property
    def bounds(self) -> list[Resources]:
        """All the amounts that it sets: for itself, for the queues that rules make, and for users and groups."""
        template, limits = self.template or Template(), (*self.user_limits.values(), *self.group_limits.values())
        return [self.guaranteed, self.max, template.guaranteed, template.max, *(limit.max for limit in limits)]


def new_queue(path: str, properties: Mapping[str, str], **fields: Any) -> Queue:
    """A queue with everything filled in that follows from its path and its properties."""
    lineage = lineage_of(path)
    parent = lineage[1] if len(lineage) > 1 else None
    return Queue(path, parent, lineage, properties=properties, **fields_of(properties), **fields)


@dataclass(frozen=True)
class QueueConfig:
    queues: Mapping[str, Queue]
    """The configured queues by path, parents before their children."""
    rules: tuple[Rule, ...]
    text: str
    custom: bool = True
    preemption_enabled: bool = True
    binpacking: bool = False
    resource_weights: Mapping[str, float] = field(default_factory=lambda: {CPU: 1.0, MEMORY: 1.0})
    kept: Mapping[str, Queue] = field(default_factory=dict, compare=False)
    """The draining queues by path, as they were before the edit."""
    homes: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """By application, the queues where it ran at the last edit, if the rules now say otherwise. The oldest first."""

    @property
    def built_in(self) -> bool:
        return self.text == DEFAULT_CONFIG.text

    @cached_property
    def leaves_by_name(self) -> Mapping[str, str]:
        """The path of a configured leaf, by its last part."""
        return {path.rpartition(".")[2]: path for path, queue in self.queues.items() if queue.is_leaf}

    def flavor_keys(self) -> tuple[str, ...]:
        """Every `RESOURCE@LABEL=VALUE` that it names."""
        return flavor_keys(each for queue in (*self.queues.values(), *self.kept.values()) for each in queue.bounds)

    @property
    def selects_namespaces(self) -> bool:
        holders = (each for queue in self.queues.values() for each in (queue, queue.template) if each)
        return any(SUBMIT_NAMESPACES in each.properties for each in holders)

    def resolve(self, path: str, namespace_annotations: Mapping[str, str], *, leaf: bool = True) -> Queue:
        """The queue at a path: configured, made by a rule, or left over from an earlier configuration.

        The path alone does not tell whether a made queue is a leaf: pass `leaf=False` for the ancestors in a lineage,
        or use `resolve_lineage`. Text that is no queue path at all gives the recovery queue.
        """
        if kept := self.kept.get(path):
            return self._draining(kept, namespace_annotations)
        if queue := self.queues.get(path):
            return queue
        if path == RECOVERY_QUEUE or not is_path(path):
            return new_queue(RECOVERY_QUEUE, {}, is_leaf=True, configured=False, draining=True)
        above = self.nearest_configured(path)
        properties = reaching_made_queues(above.properties)
        if above.is_leaf or not any(map(_creates, self.rules)):
            return new_queue(path, properties, is_leaf=leaf, configured=False, draining=True, fault=above.fault)
        if not leaf:
            return new_queue(path, properties, is_leaf=False, configured=False, template=above.template)
        template, quota = above.template or Template(), namespace_quota(namespace_annotations)
        properties |= template.properties
        most = quota.max or template.max
        guaranteed = quota.guaranteed or template.guaranteed
        return new_queue(
            path,
            protected(properties) if quota.guarantee_unread else properties,
            is_leaf=True,
            configured=False,
            guaranteed={name: min(size, most.get(name, size)) for name, size in guaranteed.items()},
            max=most,
            max_applications=quota.max_applications or template.max_applications,
            fault="; ".join(quota.warnings) or template.fault or above.fault,
        )

    def _draining(self, kept: Queue, namespace_annotations: Mapping[str, str]) -> Queue:
        if parent := self.queues.get(kept.path):  # it was given children, and keeps what the file no longer sets
            properties = {**kept.properties, **parent.properties}
            return replace(
                parent,
                draining=True,
                guaranteed={**kept.guaranteed, **parent.guaranteed},
                max={**kept.max, **parent.max},
                max_applications=parent.max_applications or kept.max_applications,
                properties=properties,
                **fields_of(properties),
            )
        if not kept.heirs or kept.heirs[0] in self.kept:
            return kept
        # What the new name is owed, it must not take from the old one.
        owed = self.resolve(kept.heirs[0], namespace_annotations, leaf=kept.is_leaf).guaranteed
        more = {name: size for name, size in owed.items() if size > kept.guaranteed.get(name, 0)}
        return replace(kept, guaranteed={**kept.guaranteed, **more})

    def resolve_lineage(self, path: str, namespace_annotations: Mapping[str, str]) -> tuple[Queue, ...]:
        """The leaf at a path, then each queue above it."""
        leaf = self.resolve(path, namespace_annotations)
        return (leaf, *(self.resolve(above, {}, leaf=False) for above in leaf.lineage[1:]))

    def evicting_nobody(self) -> "QueueConfig":
        """For a configuration in doubt: what was misread may have been meant to protect any pod."""
        return replace(self, preemption_enabled=False)

    def nearest_configured(self, path: str) -> Queue:
        while path and path not in self.queues:
            path = path.rpartition(".")[0]
        return self.queues[path or ROOT]

    def configured_lineage(self, path: str) -> list[Queue]:
        return [self.queues[above] for above in self.nearest_configured(path).lineage]

    def limits(self, path: str, user: str, groups: Sequence[str], claimed: Identity | None = None) -> tuple[Limit, ...]:
        """Every limit that an application in this leaf is charged to: its user's, then those of one of its groups.

        An identity that is only `claimed` adds the limits that name it, but never a service account's, which it could
        use up for that account.
        """
        queues = [queue for above in lineage_of(path) if (queue := self.queues.get(above) or self.kept.get(above))]
        limits = []
        for queue in queues:
            if limit := queue.user_limits.get(user) or queue.user_limits.get(ANYONE):
                limits.append(replace(limit, account=f"user {user}"))
        mine = {*groups_of(user, groups), ANYONE}
        group = next((name for queue in queues for name in queue.group_limits if name in mine), "")
        limits += [queue.group_limits[group] for queue in queues if group in queue.group_limits]
        if claimed:
            names = [name for name in claimed[1] if not is_provable("group", name)]
            group = next((name for queue in queues for name in queue.group_limits if name in names), "")
            user = "" if is_provable("user", claimed[0]) else claimed[0]
            for queue in queues:
                limits += filter(None, (queue.user_limits.get(user), queue.group_limits.get(group)))
        return tuple(limits)


def _creates(rule: Rule | None) -> bool:
    return rule is not None and (rule.create or _creates(rule.parent))


DEFAULT_CONFIG = QueueConfig(
    queues={ROOT: new_queue(ROOT, {}, is_leaf=False, configured=True, acl=Acl(everyone=True))},
    rules=(Rule("tag", NAMESPACE_TAG, create=True),),
    text="""\
partitions:
  - name: default
    placementrules:
      - name: tag
        value: namespace
        create: true
    queues:
      - name: root
        submitacl: '*'
""",
    custom=False,
)
"""Without a configuration, each namespace is a queue."""
