"""Finds the schedulers that are installed: those that have led, by their Leases, and the chart's releases.

Only objects that no tenant can write count: Leases in kube-system, and ClusterRoleBindings.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from shim.doctor.cluster import Cluster, not_in_a_file
from shim.doctor.findings import UncheckedError
from shim.kube.name_lease import HOME
from shim.model.leader_record import NAMES_NAMESPACE, Record, find_record, is_name_lease, lease_name
from shim.model.resources import DEPLOYMENTS, LEASES, Resource
from shim.offline.question import DEFAULT_NAME
from shim.offline.reading.shapes import Json
from shim.queues.configmaps import CONFIG_MAPS

ROLE_BINDINGS = Resource("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", False)
CHART_LABELS = {"app.kubernetes.io/name": "shim-scheduler"}
_SCHEDULER_LABELS = CHART_LABELS | {"app.kubernetes.io/component": "scheduler"}
_NAME_LEASES = LEASES.within(NAMES_NAMESPACE)
_EPOCH = "1970-01-01T00:00:00Z"


@dataclass(frozen=True)
class Installation:
    record: Record
    own_lease: str
    """The Lease on which its replicas elect. In a release, its Deployment has the same name."""
    name_lease: Json | None
    """That of its first scheduler name, whoever holds it. A file does not say who holds it now, so there it is None."""

    @property
    def name(self) -> str:
        return self.record.scheduler_names[0]

    @property
    def home(self) -> str:
        return f"{self.record.namespace}/{self.own_lease}"

    async def deployment(self, cluster: Cluster) -> Json | None:
        return await cluster.find(DEPLOYMENTS.within(self.record.namespace), self.own_lease)


def home_of(lease: Json) -> str:
    return str((lease["metadata"].get("annotations") or {}).get(HOME, ""))


def silence(lease: Json, now: float) -> float:
    """Seconds since it was renewed."""
    renewed = max(lease["spec"]["renewTime"], _EPOCH)  # a tenant's Lease can name the year 0, which Python lacks
    return now - datetime.fromisoformat(renewed).timestamp()


def holder(lease: Json | None, now: float) -> str:
    """Empty unless somebody holds it now."""
    spec = (lease or {}).get("spec") or {}
    held = lease and spec.get("renewTime") and silence(lease, now) <= spec.get("leaseDurationSeconds", 0)
    return str(spec.get("holderIdentity") or "") if held else ""


def has_labels(body: Json, labels: dict[str, str]) -> bool:
    return bool(labels.items() <= (body["metadata"].get("labels") or {}).items())


def arguments(pod_spec: Json) -> list[str]:
    return [each for container in pod_spec["containers"] for each in container.get("args", ())]


async def find_installations(cluster: Cluster, names: Sequence[str]) -> list[Installation]:
    """With `names`, only those that answer to one. Raises UncheckedError if there may be one that it cannot see."""
    (leases, hidden), releases = await asyncio.gather(_name_leases(cluster, names), _releases(cluster))
    leaders = {}
    for lease in leases.values():
        if record := find_record([lease], lease["metadata"]["name"].partition(".")[2]):
            own_lease = home_of(lease).partition("/")[2] or record.scheduler_names[0]
            first = leases.get(lease_name(record.scheduler_names[0]), lease)
            leader = Installation(record, own_lease, first if cluster.is_live else None)
            if leader.home not in leaders or holder(leader.name_lease, cluster.now):
                leaders[leader.home] = leader
    running = (each for each in leaders.values() if not cluster.is_live or holder(each.name_lease, cluster.now))
    found = {each.home: each for each in running}
    for own_lease, record in releases or ():
        name_lease = leases.get(lease_name(record.scheduler_names[0]))
        release = Installation(record, own_lease, name_lease)
        found.setdefault(release.home, release)
    if not found or names or releases is None:  # otherwise a Lease that nobody holds is what an uninstall has left
        found = leaders | found
    wanted = [each for each in found.values() if not names or set(names) & set(each.record.scheduler_names)]
    if not wanted and hidden:
        raise hidden
    return sorted(wanted, key=lambda each: (each.name, each.home))


async def _name_leases(cluster: Cluster, names: Sequence[str]) -> tuple[dict[str, Json], UncheckedError | None]:
    """By name, and why there may be more. A release lets everybody get its own."""
    hidden = None if cluster.is_live else not_in_a_file("a leader's record")
    try:
        leases = await cluster.objects(_NAME_LEASES)
    except UncheckedError as error:
        hidden, leases = UncheckedError(str(error), "Name the scheduler with --scheduler-name."), []
        for name in names or [DEFAULT_NAME]:
            with suppress(UncheckedError):
                leases += filter(None, [await cluster.get(_NAME_LEASES, lease_name(name))])
    return {lease["metadata"]["name"]: lease for lease in leases if is_name_lease(lease)}, hidden


async def _releases(cluster: Cluster) -> list[tuple[str, Record]] | None:
    """The name of each, and what it would publish if it led. None if they cannot be listed."""
    releases = []
    try:
        for binding in await cluster.objects(ROLE_BINDINGS):
            if has_labels(binding, _SCHEDULER_LABELS) and binding.get("subjects"):
                name, namespace = binding["metadata"]["name"], binding["subjects"][0].get("namespace", "")
                if deployment := await cluster.find(DEPLOYMENTS.within(namespace), name):
                    releases.append((name, _record_of(namespace, arguments(deployment["spec"]["template"]["spec"]))))
    except UncheckedError:
        return None
    return releases


def _record_of(namespace: str, args: list[str]) -> Record:
    """The chart writes each flag as one word."""

    def values(flag: str) -> tuple[str, ...]:
        return tuple(value for key, _, value in (each.partition("=") for each in args) if key == flag)

    return Record(
        scheduler_names=values("--scheduler-name") or (DEFAULT_NAME,),
        namespace=namespace,
        config_maps=values("--config-map") or CONFIG_MAPS,
        queues_from_file=bool(values("--queues")),
        node_selector=(*values("--node-selector"), "")[0],
        require_topology=(*values("--require-topology"), None)[0],
        trust_user_info=bool(values("--trust-user-info")),
    )
