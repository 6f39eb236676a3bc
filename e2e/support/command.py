"""A `shim` command as a real process."""

import subprocess
import sys

SHIM = [sys.executable, "-m", "shim"]


def shim(*arguments, **options):
    return subprocess.run([*SHIM, *map(str, arguments)], capture_output=True, text=True, **options)
