"""`kubectl shim`. kubectl runs `kubectl-shim` for it, and `kubectl_complete-shim` for its completions."""

import io
import os
import shlex
import sys
from contextlib import redirect_stdout, suppress

from shim.cli import main

_OR_FILES, _NO_FILES = ":0", ":4"
"""The last line of an answer, as kubectl's shell scripts read it."""


def plugin() -> None:
    main.main(main.new_app(add_completion=False), "kubectl shim")


def complete() -> None:
    """The arguments are the words after `kubectl shim`. Typer completes the last as it would for bash."""
    *words, last = sys.argv[1:] or [""]
    if last.startswith("--") and "=" in last:  # kubectl expects only the value
        *flag, last = last.split("=", 1)
        words += flag
    line = shlex.join(["shim", *words, last])
    os.environ.update(_SHIM_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(len(words) + 1))
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main.app(prog_name="shim")
    found = [each for each in printed.getvalue().split() if not each.endswith("-completion")]
    print(*found, _NO_FILES if found else _OR_FILES, sep="\n")
