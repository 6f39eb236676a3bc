"""What the views of one moment share: a snapshot, the history, and what several of them derive from those."""

from collections.abc import Sequence

from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.framework.declarations import PodGroupSource
from shim.framework.node_attributes import NodeIndex
from shim.framework.profile import profile_of
from shim.model.cached import cached_property
from shim.model.selectors import ZONE
from shim.planner.eviction_record import EvictionRecord
from shim.plugins.domains.racks.tree import Tree, levels_in_use
from shim.service.web.history.keeper import HistoryKeeper
from shim.service.web.history.timeline import Sample, sample
from shim.service.web.pages.table import identifier
from shim.views.job_names import Name, names_of
from shim.views.jobs import Job, jobs_of
from shim.views.summary import ClusterSummary


class DashboardSummary(ClusterSummary):
    def __init__(
        self, state: State, now: float, history: HistoryKeeper, evictions: Sequence[EvictionRecord], index: NodeIndex
    ) -> None:
        """The index passes from one summary to the next, so that only the nodes that changed are read again."""
        super().__init__(state)
        self.now, self.evictions, self._index = now, evictions, index
        self.timeline, self._waits = history.timeline, history.waits.copy()
        self.pool = profile_of(state).settings.node_selector

    @cached_property
    def present(self) -> Sample:
        return sample(self, self._waits, self.now)

    @cached_property
    def pods(self) -> list[PodInfo]:
        return [entry for entry in self.state.pods.values() if not entry.vacancy]

    @cached_property
    def jobs(self) -> list[Job]:
        return jobs_of(self.state)

    @cached_property
    def gang_keys(self) -> list[GangKey]:
        """With the PodGroups that have no pods yet. One whose pods have all succeeded is over."""
        state, keys = self.state, dict.fromkeys(self.state.gangs)
        for source in profile_of(state).gang_sources.values():
            for group in state.listers.all_of(source.kind) if isinstance(source, PodGroupSource) else ():
                key = GangKey(source.name, *group.key.split("/", 1))
                if (group.size or group.fault) and key not in state.succeeded.by_gang:
                    keys[key] = None
        return list(keys)

    @cached_property
    def network(self) -> Tree:
        """By zone, where no levels are known."""
        self._index.follow(self.state.nodes)
        levels = levels_in_use(self._index, profile_of(self.state).settings.topology_levels)
        return Tree.of(self._index, levels or (ZONE,) * (ZONE in self._index.label_keys))

    @cached_property
    def racks(self) -> list[str]:
        """By a node's row, the path of its narrowest domain. Empty if it has none of the labels."""
        tree = self.network
        if not tree.levels:
            return [""] * self.state.nodes.size
        names = [tree.name(len(tree.levels) - 1, row) for row in tree.firsts[-1].tolist()]
        names = [name if name.strip("-/") else "" for name in names]
        return [names[code] for code in tree.codes[-1].tolist()]

    def jobs_named(self, text: str) -> list[Job]:
        """By `NAMESPACE/KIND/NAME`, `KIND/NAME` or `NAME`. Failing its own name, by any that one of its pods has."""
        namespace = text.partition("/")[0]
        own = [entry for entry in self.pods if entry.pod.namespace == namespace] if text.count("/") > 1 else []

        def spelled(job: Job, name: Name) -> bool:
            return text in (job_id(job.namespace, name), identifier(str(name)), identifier(name.name))

        jobs = jobs_of(self.state, own) if own else self.jobs
        return [job for job in jobs if spelled(job, job.name)] or [
            job for job in jobs if own and any(spelled(job, name) for e in job.entries for name in names_of(e.pod))
        ]


def job_id(namespace: str, name: Name) -> str:
    return identifier(f"{namespace}/{name}")


def gang_id(key: GangKey) -> str:
    return identifier(f"{key.namespace}/{key.source}/{key.name}")
