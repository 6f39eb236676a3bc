"""The commands that change a waiting job: `hold`, `release`, `move` and `promote`."""

import time
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shim.cli import options
from shim.cli.completion import names_from
from shim.cli.offline_io import warn, write
from shim.model.text import printable

if TYPE_CHECKING:
    from shim.control.edits import Verb

Jobs = Annotated[
    list[str],
    Argument(
        metavar="JOB...", help="As `shim jobs` names it, pod/NAME, or a name alone.", autocompletion=names_from("jobs")
    ),
]


def _change(
    verb: "Verb",
    done: str,
    jobs: list[str],
    destination: str,
    *,
    namespace: options.Namespace = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Have the API server check the change, and make none.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    scheduler_name: options.SchedulerNames = None,
) -> None:
    import asyncio

    from shim.control import apply
    from shim.control.destination import check_destination
    from shim.framework.settings import Settings
    from shim.kube.client import Client
    from shim.kube.credentials import load_credentials
    from shim.offline.question import Question

    options.check_names(*filter(None, [namespace, *(scheduler_name or ())]))
    credentials = load_credentials(kubeconfig, context)

    async def run() -> None:
        async with Client(credentials) as client:
            where = namespace or credentials.namespace or "default"
            found = await apply.select(client, jobs, where, scheduler_name or (), verb)
            await apply.check(client, found.edits)
            if destination and (pods := [edit.pod for edit in found.edits]):
                names = tuple(dict.fromkeys(pod.scheduler for pod in pods))
                question = Question(lambda _: Settings(), kubeconfig, context, scheduler_names=names)
                warn(await asyncio.to_thread(check_destination, question, pods, destination))
                if owner := next((pod.owner for pod in pods if pod.owner), None):
                    warn([printable(f"pods that {owner.kind} {owner.name} makes later will ask for the old queue")])
            edited = {edit.pod.uid for edit in found.edits}
            write(f"pod/{pod.name} unchanged\n" for pod in found.waiting if pod.uid not in edited)
            if dry_run:
                write(f"pod/{edit.pod.name} {done} (dry run)\n" for edit in found.edits)
            async for before, after in apply.write(client, [] if dry_run else found.edits):
                outcome = "has gone" if after is None else "has started meanwhile" if after.node else done
                write([f"pod/{before.name} {outcome}\n"])
            if found.running and found.edits:
                warn([printable(f"pods that have started, such as {found.running[0].name}, are left as they are")])

    asyncio.run(run())


@options.sharing(_change)
def hold(jobs: Jobs, **shared: Any) -> None:
    """Keep a job's waiting pods from being placed.

    Pods that its controller makes later are not held.
    """
    from shim.control import edits

    _change(edits.hold, "held", jobs, "", **shared)


@options.sharing(_change)
def release(jobs: Jobs, **shared: Any) -> None:
    """Let a held job be placed again."""
    from shim.control import edits

    _change(edits.release, "released", jobs, "", **shared)


@options.sharing(_change)
def move(jobs: Jobs, queue: Annotated[str, Argument(metavar="QUEUE")], **shared: Any) -> None:
    """Make a waiting job ask for another queue.

    The placement rules and that queue's ACLs then apply, as to a new job. `shim explain` shows the result.
    """
    from shim.control import edits

    _change(edits.move(queue), f"now asks for queue {queue}", jobs, queue, **shared)


@options.sharing(_change)
def promote(
    jobs: Jobs,
    priority: Annotated[
        int | None, Option(metavar="N", help="The highest goes first, and 0 undoes it. Default: ahead of all.")
    ] = None,
    **shared: Any,
) -> None:
    """Put a waiting job first in its own queue. It evicts nobody for that."""
    from shim.control import edits

    done = "promoted" if priority is None else f"has priority {priority}"
    _change(edits.promote(priority, time.time()), done, jobs, "", **shared)
