"""Runs every check, side by side."""

import asyncio
from collections.abc import Awaitable, Sequence
from pathlib import Path

from msgspec.structs import replace

from shim.doctor.checks.crds import check_crds
from shim.doctor.checks.leader import check_leader
from shim.doctor.checks.queues import check_queues
from shim.doctor.checks.reports import check_reports
from shim.doctor.checks.rights import check_rights
from shim.doctor.checks.scheduler_names import check_scheduler_names
from shim.doctor.checks.webhook import check_webhook
from shim.doctor.cluster import Cluster, SavedCluster
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import find_installations
from shim.doctor.live_cluster import connect
from shim.kube.credentials import load_credentials
from shim.offline.sources import load_cluster

_OF_AN_INSTALLATION = {"leader": check_leader, "rights": check_rights, "queues": check_queues, "reports": check_reports}
_OF_THE_CLUSTER = {"pods": check_scheduler_names, "webhook": check_webhook, "crds": check_crds}


def examine_source(
    kubeconfig: Path | None, context: str | None, cluster_file: Path | None, names: Sequence[str]
) -> list[Finding]:
    async def live() -> list[Finding]:
        async with connect(load_credentials(kubeconfig, context)) as cluster:
            return await examine(cluster, names)

    if cluster_file is None:
        return asyncio.run(live())
    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=cluster_file)
    return asyncio.run(examine(SavedCluster(inventory), names))


async def examine(cluster: Cluster, names: Sequence[str] = ()) -> list[Finding]:
    """`names` chooses among the installations. Every check has a finding, whatever could be read."""
    try:
        installations, absence = await find_installations(cluster, names), _not_installed(names)
    except UncheckedError as error:
        installations, absence = [], replace(error.finding, summary=f"no installation was found, and {error}")
    checks = [
        _run(name, check(cluster, each), each.name)
        for each in installations
        for name, check in _OF_AN_INSTALLATION.items()
    ]
    checks += [_run(name, check(cluster, installations)) for name, check in _OF_THE_CLUSTER.items()]
    findings = await asyncio.gather(*checks)
    if installations:
        return findings
    first, *others = _OF_AN_INSTALLATION
    unchecked = [Finding(Status.UNCHECKED, "no installation was found", check=name) for name in others]
    return [replace(absence, check=first), *unchecked, *findings]


async def _run(name: str, check: Awaitable[Finding], scheduler_name: str | None = None) -> Finding:
    try:
        finding = await check
    except UncheckedError as error:
        finding = error.finding
    return replace(finding, check=name, scheduler_name=scheduler_name)


def _not_installed(names: Sequence[str]) -> Finding:
    return Finding(
        Status.FAILED,
        f"no scheduler is installed here{' for ' * bool(names)}{', '.join(names)}",
        "Install the chart, or choose another cluster with --context. One run with --no-leader-elect cannot be seen.",
    )
