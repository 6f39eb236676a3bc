"""The commands that list what is there: `jobs`, `queues` and `nodes`."""

import gc
import os
import stat
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shim.cli import offline_io, options
from shim.cli.completion import names_from
from shim.model.errors import UserError
from shim.offline.question import Question

if TYPE_CHECKING:
    from shim.offline.listing.listing import Listing
    from shim.offline.listing.printer import Printer
    from shim.offline.scenario import Scenario


class Form(StrEnum):
    TEXT = "text"
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


def _list(
    noun: str,
    names: list[str] | None,
    filters: dict[str, Any],
    *,
    namespace: options.Namespace = "",
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Of all that you may read.")] = False,
    selector: Annotated[
        str, Option("--selector", "-l", metavar="LABELS", help="Of the nodes, or else of any pod of the job or queue.")
    ] = "",
    output: Annotated[Form, Option("--output", "-o", help="For people, or for scripts.")] = Form.TEXT,
    watch: Annotated[bool, Option("--watch", "-w", help="Go on to print each row that changes.")] = False,
    sort_by: Annotated[
        str, Option(metavar="COLUMN", help="Or a field of -o json, such as .created. A - before it reverses.")
    ] = "",
    no_headers: Annotated[bool, Option("--no-headers", help="Leave out the columns' titles.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    cluster: options.ClusterFile = None,
    scheduler_name: options.SchedulerNames = None,
    config_namespace: options.ConfigNamespace = "",
    config_map: options.ConfigMaps = None,
) -> None:
    from shim.model.selectors import parse_selector

    if watch and cluster:
        raise UserError("--watch needs a live cluster, and --cluster names a file")
    if names and all_namespaces and noun == "jobs":
        raise UserError("a job's name counts within one namespace: give -n in place of -A")
    try:
        labels = parse_selector(selector)
    except ValueError as error:
        raise UserError(str(error)) from None
    question = offline_io.read_question(
        kubeconfig,
        context,
        cluster,
        namespace=namespace,
        scheduler_name=scheduler_name,
        config_namespace=config_namespace,
        config_map=config_map,
    )
    from shim.offline.listing.listing import Selection
    from shim.offline.listing.printer import Printer

    listing = _listing(noun)
    question = _scoped(question, listing, all_namespaces)

    def printer_for(scenario: "Scenario") -> Printer:
        within = _namespace(scenario, noun, all_namespaces)
        wanted = Selection(tuple(names or ()), not watch, within, labels, **filters)
        return Printer(listing, wanted, output, sort_by, not no_headers, watch)

    if watch:
        _watch(question, printer_for)
    else:
        scenario = offline_io.read_scenario(question)
        _show(printer_for(scenario), scenario)


@options.sharing(_list)
def jobs(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[JOB]...", help="Default: all.", show_default=False, autocompletion=names_from("jobs")),
    ] = None,
    queue: Annotated[
        str, Option("--queue", metavar="QUEUE", help="Only those in or below it.", autocompletion=names_from("queues"))
    ] = "",
    user: Annotated[str, Option("--user", "-u", metavar="USER", help="Only this user's.")] = "",
    state: Annotated[str, Option("--state", metavar="STATE,STATE", help="Only those in one of these states.")] = "",
    **shared: Any,
) -> None:
    """List the jobs that wait or run, and why they wait."""
    from shim.views.jobs import STATES

    states = tuple(each.strip().capitalize() for each in state.split(",")) if state else ()
    if not set(states) <= set(STATES):
        raise UserError(f"--state takes {', '.join(STATES)}, not {state!r}")
    _list("jobs", names, {"queue": queue, "user": user, "states": states}, **shared)


@options.sharing(_list)
def queues(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[QUEUE]...", help="Default: all.", show_default=False, autocompletion=names_from("queues")),
    ] = None,
    **shared: Any,
) -> None:
    """List the queues, with their use, guarantees and limits."""
    _list("queues", names, {}, **shared)


@options.sharing(_list)
def nodes(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NODE]...", help="Default: all.", show_default=False, autocompletion=names_from("nodes")),
    ] = None,
    **shared: Any,
) -> None:
    """List the nodes, with their free GPUs and CPUs."""
    _list("nodes", names, {}, **shared)


def names_of(noun: str, flags: dict[str, Any]) -> list[str]:
    from shim.offline.listing.listing import Selection

    listing = _listing(noun)
    scenario = offline_io.read_scenario(_scoped(offline_io.read_question(**flags), listing, False))
    return [each["name"] for each in listing.records(scenario, Selection(namespace=_namespace(scenario, noun, False)))]


def _listing(noun: str) -> "Listing":
    from shim.offline.listing import jobs, nodes, queues

    return {"jobs": jobs.JOBS, "queues": queues.QUEUES, "nodes": nodes.NODES}[noun]


def _scoped(question: Question, listing: "Listing", all_namespaces: bool) -> Question:
    """The totals of queues and nodes take the pods of all namespaces."""
    everywhere = all_namespaces or listing.noun != "jobs"
    return offline_io.scoped(question, replace(listing.scope, all_namespaces=everywhere))


def _namespace(scenario: "Scenario", noun: str, all_namespaces: bool) -> str:
    """The one that the rows are chosen by, if any."""
    if all_namespaces or noun == "nodes":
        return ""
    return scenario.namespace if noun == "jobs" else scenario.question.namespace


def _show(printer: "Printer", scenario: "Scenario") -> bool:
    text, notes = printer.show(scenario)
    sys.stderr.writelines(f"{note}\n" for note in notes)
    return offline_io.write([text])


def _watch(question: Question, printer_for: "Callable[[Scenario], Printer]") -> None:
    import asyncio

    from shim.kube.client import Client
    from shim.kube.credentials import load_credentials
    from shim.offline.listing.watch import follow

    credentials = load_credentials(question.kubeconfig, question.context)

    async def print_changes() -> None:
        printer = None
        async with (
            Client(credentials, read_only=True) as client,
            aclosing(follow(client, question, lambda warning: offline_io.warn([warning]))) as scenarios,
        ):
            async for scenario in scenarios:
                if not _show(printer := printer or printer_for(scenario), scenario):
                    break

    async def until_reader_leaves() -> None:
        """In a quiet cluster the next write, which would fail, may be hours away."""
        loop, printing = asyncio.get_running_loop(), asyncio.create_task(print_changes())

        def stop() -> None:
            loop.remove_reader(sys.stdout)
            printing.cancel()

        if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
            loop.add_reader(sys.stdout, stop)  # the writing end of a pipe is readable only once it is broken
        await asyncio.wait([printing])
        with suppress(asyncio.CancelledError):
            printing.result()

    gc.enable()
    asyncio.run(until_reader_leaves())
