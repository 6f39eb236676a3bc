"""`shim admission`: the webhook that routes pods here, records their users and checks the queue ConfigMaps."""

import logging
import signal
from contextlib import suppress
from typing import Annotated

from typer import Exit, Option

from shim.cli.options import DEFAULT_NAME, ConfigMaps, Kubeconfig, Probes, check_names
from shim.model.errors import UserError


def admission(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str, Option(metavar="NAME", help="Of the ConfigMaps and the Secret. Default: that of the credentials.")
    ] = "",
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Of the Secret and of both webhook configurations.")
    ] = "shim-scheduler-admission",
    scheduler_name: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The scheduler's names; pods are routed to the first. Default: shim-scheduler."),
    ] = None,
    config_map: ConfigMaps = None,
    trusted_user: Annotated[
        list[str] | None,
        Option(metavar="USER", help="May create pods for other users, as the scheduler's account must. Repeatable."),
    ] = None,
    node_selector: Annotated[
        str, Option(metavar="LABELS", help="The scheduler's node pool. Its pods are given this selector.")
    ] = "",
    listen: Probes = "127.0.0.1:9082",
    webhook_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Serves /mutate and /validate over TLS.")
    ] = "127.0.0.1:9443",
) -> None:
    """Serve the admission webhook.

    It routes pods to this scheduler, records who submitted them, and refuses a bad queue ConfigMap.
    """
    check_names(name, namespace or name, *(scheduler_name or ()), *(config_map or ()))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)  # it would log each review
    # A refusal is the webhook at work, which kopf would log as its failure.
    logging.getLogger("kopf.objects").addFilter(lambda record: "failed permanently" not in record.getMessage())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until kopf takes the signals over
    with suppress(KeyboardInterrupt):
        import asyncio

        from shim.kube.credentials import load_credentials
        from shim.model.selectors import parse_selector
        from shim.queues.configmaps import CONFIG_MAPS
        from shim.webhook.options import Options
        from shim.webhook.server import run

        try:
            node_pool = parse_selector(node_selector)
        except ValueError as error:
            raise UserError(str(error)) from None
        credentials = load_credentials(kubeconfig)
        options = Options(
            name=name,
            namespace=namespace or credentials.namespace,
            scheduler_names=tuple(scheduler_name or [DEFAULT_NAME]),
            config_maps=tuple(config_map or CONFIG_MAPS),
            trusted_users=tuple(trusted_user or ()),
            node_pool=node_pool,
        )
        raise Exit(asyncio.run(run(credentials, options, listen, webhook_listen)))
