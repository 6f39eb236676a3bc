"""Whether the scheduler's account may do all that the scheduler does."""

import asyncio

from shim.doctor.cluster import Cluster, not_in_a_file
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import Installation, arguments, holder, home_of
from shim.framework.settings import Settings
from shim.model.resources import PODS
from shim.model.rights import Right
from shim.offline.display.page import count
from shim.offline.reading.shapes import Json
from shim.plugins.registry import new_profile
from shim.runtime.rights import scheduler_rights


async def check_rights(cluster: Cluster, installation: Installation) -> Finding:
    if not cluster.is_live:
        raise not_in_a_file("what an account may do")
    namespace, spec = installation.record.namespace, await _pod_spec(cluster, installation)
    account = spec.get("serviceAccountName", "default")
    profile = new_profile(Settings(admit_volcano_groups="--admit-volcano-groups" in arguments(spec)))

    async def lacks(right: Right) -> bool:
        if await cluster.allows(namespace, account, right):
            return False
        return not right.resource.optional or await cluster.serves(right.resource)

    first, *others = needed = scheduler_rights(profile, installation.record, installation.own_lease)
    verdicts = [await lacks(first), *await asyncio.gather(*map(lacks, others))]  # one refusal to ask is enough
    if lacking := tuple(str(right) for right, lacked in zip(needed, verdicts, strict=True) if lacked):
        return Finding(
            Status.FAILED,
            f"the account {namespace}/{account} lacks {count(len(lacking), 'right')}",
            "Upgrade the release with the chart of this version, which restores its roles, or grant these yourself.",
            lacking,
        )
    return Finding(Status.OK, f"the account {namespace}/{account} has every right that the scheduler needs")


async def _pod_spec(cluster: Cluster, installation: Installation) -> Json:
    lease = installation.name_lease
    if lease and home_of(lease) == installation.home and (leader := holder(lease, cluster.now)):
        pods = await cluster.objects(PODS.within(installation.record.namespace))
        for pod in (pod for pod in pods if pod["metadata"]["name"] == leader.rpartition("_")[0]):
            return dict(pod["spec"])
    if deployment := await installation.deployment(cluster):
        return dict(deployment["spec"]["template"]["spec"])
    raise UncheckedError("the scheduler has no pod, so its account is unknown")
