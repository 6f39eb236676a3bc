"""Whether a replica leads, and if none does, why."""

from contextlib import suppress

from shim.doctor.cluster import Cluster, not_in_a_file
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import Installation, holder, home_of, silence
from shim.doctor.replicas import replicas, trouble
from shim.model.durations import approximate_duration


async def check_leader(cluster: Cluster, installation: Installation) -> Finding:
    if not cluster.is_live:
        raise not_in_a_file("who leads")
    lease, namespace = installation.name_lease, installation.record.namespace
    leader = holder(lease, cluster.now)
    if lease and leader and home_of(lease) != installation.home:
        return Finding(
            Status.FAILED,
            f"{installation.home} binds nothing, because {home_of(lease)} has the name {installation.name}",
            "Stop one of the two, or give one another scheduler name.",
            (f"its leader is {leader}",),
        )
    troubles: tuple[str, ...] = ()
    with suppress(UncheckedError):  # the Lease alone decides who leads
        troubles = await _troubles(cluster, installation)
    advice = f"See the pods and their events: kubectl -n {namespace} describe pods"
    if leader and troubles:
        return Finding(Status.WARNING, f"{leader} leads, but a standby cannot start", advice, troubles)
    if leader:
        return Finding(Status.OK, f"{leader} leads, on the Lease {installation.home}")
    if lease and "renewTime" in lease.get("spec", {}):
        since = f"for {approximate_duration(round(silence(lease, cluster.now)))}"
    else:
        since = "yet"
    summary = f"no replica of {installation.home} has led {since}, so its pods wait"
    return Finding(Status.FAILED, summary, advice, troubles)


async def _troubles(cluster: Cluster, installation: Installation) -> tuple[str, ...]:
    if not (deployment := await installation.deployment(cluster)):
        return ()
    if not deployment["spec"]["replicas"]:
        return (f"the Deployment {installation.home} is scaled to zero",)
    conditions = deployment.get("status", {}).get("conditions", ())
    refusals = [each.get("message", "") for each in conditions if each["type"] == "ReplicaFailure"]
    pods = await replicas(cluster, installation.record.namespace, deployment["spec"]["selector"]["matchLabels"])
    return tuple(filter(None, (*refusals, *map(trouble, pods))))
