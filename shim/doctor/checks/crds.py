"""Whether the cluster serves the optional kinds that waiting pods rely on."""

import asyncio
from collections.abc import Iterator, Sequence

from shim.doctor.cluster import Cluster
from shim.doctor.findings import Finding, Status
from shim.doctor.installations import Installation
from shim.framework.profile import Profile
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.model.resources import RESOURCE_CLAIMS, Resource
from shim.offline.display.page import some
from shim.offline.question import DEFAULT_NAME
from shim.plugins.registry import new_profile


async def check_crds(cluster: Cluster, installations: Sequence[Installation]) -> Finding:
    profile = new_profile()
    optional = [kind for kind in profile.kinds if kind.optional]
    served = await asyncio.gather(*map(cluster.serves, optional))
    absent = {kind for kind, is_served in zip(optional, served, strict=True) if not is_served}
    names = {name for each in installations for name in each.record.scheduler_names} or {DEFAULT_NAME}
    pods = (pod for pod in await cluster.unbound_pods() if pod.scheduler in names)
    waiting = (pod for pod in pods if not (pod.node or pod.finished or pod.deleting))
    if stuck := grouped((kind, pod.key) for pod in waiting for kind in _relied_on(profile, pod) if kind in absent):
        return Finding(
            Status.FAILED,
            "some pods wait for an object of a kind that the cluster does not serve",
            "Install its CRD, or switch its API on, at that version. The scheduler needs no restart.",
            tuple(f"{kind.kind} of {kind.api_version}: {some(keys, 3)}" for kind, keys in stuck.items()),
        )
    return Finding(Status.OK, "no waiting pod relies on a kind that the cluster does not serve")


def _relied_on(profile: Profile, pod: Pod) -> Iterator[Resource]:
    if pod.claims:
        yield RESOURCE_CLAIMS
    if gang := profile.gang_of(pod, pod.membership.app_id or pod.name):
        yield from profile.gang_sources[gang.source].kinds
