"""Completes the names of jobs, queues and nodes from the cluster."""

import re
from collections.abc import Callable
from pathlib import Path

from typer import Context

from shim.model.errors import UserError

_NEEDS_NO_QUOTES = re.compile(r"[\w./@-]+", re.ASCII)
"""Tenants choose these names, and a shell puts them on the command line as they are."""


def names_from(noun: str) -> Callable[[Context, str], list[str]]:
    def complete(ctx: Context, incomplete: str) -> list[str]:
        from shim.cli import listing

        flags = {name: Path(path) for name in ("kubeconfig", "cluster") if (path := ctx.params.get(name))}
        flags |= {name: value for name in ("context", "namespace", "scheduler_name") if (value := ctx.params.get(name))}
        try:
            names = [] if str(flags.get("cluster")) == "-" else listing.names_of(noun, flags)
        except UserError:
            return []
        return [name for name in names if name.startswith(incomplete) and _NEEDS_NO_QUOTES.fullmatch(name)]

    return complete
