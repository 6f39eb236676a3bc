"""`shim doctor`: checks an installation."""

from typing import Annotated

from typer import Exit, Option

from shim.cli import offline_io, options
from shim.cli.options import Format

_EXIT_CODES = {"failed": 1, "unchecked": 3}


def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    cluster: options.ClusterFile = None,
    scheduler_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="The installation to check. Repeatable. Default: all of them.")
    ] = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Check an installation, and say what to do. It only reads.

    Exit code 1 if a check fails, and 3 if none fails but one could not be made.
    """
    offline_io.prepare_to_read()
    import msgspec

    from shim.doctor.display import show_findings
    from shim.doctor.examination import examine_source
    from shim.doctor.findings import gravest

    options.check_names(*scheduler_name or ())
    findings = examine_source(kubeconfig, context, cluster, scheduler_name or ())
    status = gravest(findings)
    if output is Format.JSON:
        offline_io.write_json([msgspec.json.encode({"status": status, "checks": findings}).decode(), "\n"])
    else:
        offline_io.write([show_findings(findings).text()])
    raise Exit(_EXIT_CODES.get(status, 0))
