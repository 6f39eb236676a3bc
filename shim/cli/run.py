"""`shim run`: the scheduler."""

import os
from enum import StrEnum
from typing import Annotated

from typer import Option

from shim.cli import options
from shim.cli.options import DEFAULT_NAME, Scoring


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def run(
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    scheduler_name: options.SchedulerNames = None,
    namespace: Annotated[
        str, Option(metavar="NAME", help="Of its Lease and the ConfigMaps. Default: that of the credentials.")
    ] = "",
    queues: options.Queues = None,
    config_map: options.ConfigMaps = None,
    scoring: options.ScoringChoice = Scoring.SPREAD,
    node_selector: options.NodeSelector = "",
    require_topology: options.RequireTopology = None,
    preempt_foreign: options.PreemptForeign = False,
    admit_volcano_groups: Annotated[
        bool,
        Option("--admit-volcano-groups", help="Volcano's scheduler does not run: write the status of its PodGroups."),
    ] = False,
    topology_levels: options.TopologyLevels = None,
    trust_user_info: Annotated[
        bool,
        Option("--trust-user-info", help="A webhook guards user.info. Otherwise a pod's user is its service account."),
    ] = False,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Serves the probes, metrics and dashboard. Port 0 picks a free one.")
    ] = "127.0.0.1:9080",
    open_api: Annotated[
        bool, Option("--open-api", help="Let any client, not only loopback ones, read the dashboard and /ws/v1.")
    ] = False,
    leader_elect: Annotated[bool, Option(help="Schedule only while holding the Leases.")] = True,
    lease: Annotated[str, Option(metavar="NAME", help="Default: the first scheduler name.", show_default=False)] = "",
    lease_seconds: Annotated[
        float, Option(metavar="SECONDS", min=2, max=3600, help="How long a standby waits for a silent leader.")
    ] = 15,
    sweep_seconds: Annotated[
        float, Option(metavar="SECONDS", min=0, help="How often waiting pods are retried without cause; 0 for never.")
    ] = 300,
    log_format: LogFormat = LogFormat.TEXT,
    log_level: LogLevel = LogLevel.INFO,
) -> None:
    """Schedule the pods that name this scheduler."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for every CPU of the node
    import uvloop
    from msgspec.structs import replace

    from shim.kube.credentials import load_credentials
    from shim.model.leader_record import Record
    from shim.queues.configmaps import CONFIG_MAPS
    from shim.runtime.logs import start_logging
    from shim.service import server as program
    from shim.service.options import Options

    names, config_maps = tuple(scheduler_name or [DEFAULT_NAME]), tuple(config_map or CONFIG_MAPS)
    options.check_names(*names, *config_maps, *filter(None, (namespace, lease)))
    planner = options.planner_settings(scoring, node_selector, require_topology, preempt_foreign, topology_levels)
    start_logging(log_format is LogFormat.JSON, log_level)
    credentials = load_credentials(kubeconfig, context)
    record = Record(
        scheduler_names=names,
        namespace=namespace or credentials.namespace,
        config_maps=config_maps,
        queues_from_file=queues is not None,
        scoring=scoring.value,
        node_selector=node_selector,
        require_topology=require_topology,
        preempt_foreign=preempt_foreign,
        topology_levels=topology_levels,
        trust_user_info=trust_user_info,
    )
    given = Options(
        scheduler_names=names,
        namespace=record.namespace,
        config_maps=config_maps,
        queue_file=queues,
        planner=replace(planner, admit_volcano_groups=admit_volcano_groups),
        listen=listen,
        open_api=open_api,
        lease=(lease or names[0]) if leader_elect else None,
        lease_seconds=lease_seconds,
        own_pod=os.environ.get("POD_NAME", ""),
        sweep_seconds=sweep_seconds,
        trust_user_info=trust_user_info,
        record=record,
    )
    uvloop.run(program.run(credentials, given))
