"""Find the real Kubernetes programs: in the folder that KUBE_BIN names, or fetched once from conda-forge."""

import fcntl
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from shim.kube.errors import one_line
from shim.model.errors import UserError

KUBERNETES = os.environ.get("KUBE_VERSION") or "1.34"
"""A minor release. The default is the newest that conda-forge has."""
PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server {KUBERNETES}.*",
    "kube-controller-manager": f"kubernetes-server {KUBERNETES}.*",
    "kube-scheduler": f"kubernetes-server {KUBERNETES}.*",
    "kubectl": f"kubernetes-client {KUBERNETES}.*",
    "helm": "kubernetes-helm",
}


def binary(name: str) -> Path:
    """The path of one of the programs in PACKAGES."""
    if folder := os.environ.get("KUBE_BIN"):
        found = shutil.which(name, path=Path(folder).expanduser())
        if not found:
            raise UserError(f"{name} is not in {folder}, which KUBE_BIN names: put it there, or unset KUBE_BIN")
        return Path(found).absolute()
    prefix = _cache() / PACKAGES[name].removesuffix(".*").replace(" ", "-")
    program, complete = prefix / "bin" / name, prefix / ".complete"
    if not (complete.exists() and program.exists()):
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # another sandbox may be fetching the same program
                if not (complete.exists() and program.exists()):
                    shutil.rmtree(prefix, ignore_errors=True)
                    _fetch(PACKAGES[name], prefix)
                    complete.touch()
        except OSError as error:
            raise UserError(f"cannot keep {name} in {prefix}: {error.strerror}; set XDG_CACHE_HOME") from error
    return program


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shim-scheduler"


def _fetch(package: str, prefix: Path) -> None:
    if not importlib.util.find_spec("rattler"):
        raise UserError("the sandbox needs py-rattler to fetch Kubernetes: pip install '.[sandbox]', or set KUBE_BIN")
    print(f"Fetching {package} from conda-forge into {prefix} (only once)", file=sys.stderr)
    command = [sys.executable, "-m", "shim.sandbox.fetch", package, str(prefix)]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        cause = one_line(result.stdout) or f"exit code {result.returncode}"
        raise UserError(f"cannot fetch {package} from conda-forge ({cause}); set KUBE_BIN to a folder that holds it")
