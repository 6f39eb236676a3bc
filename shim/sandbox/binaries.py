"""Find the real Kubernetes programs: in the folder that KUBE_BIN names, or fetched once from conda-forge."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from shim.kube.errors import one_line
from shim.model.errors import UserError

KUBERNETES = "1.34"
PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server {KUBERNETES}.*",
    "kube-controller-manager": f"kubernetes-server {KUBERNETES}.*",
    "kube-scheduler": f"kubernetes-server {KUBERNETES}.*",
    "kubectl": f"kubernetes-client {KUBERNETES}.*",
    "helm": "kubernetes-helm",
    "hadolint": "hadolint",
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
                    asyncio.run(_fetch(PACKAGES[name], prefix))
                    complete.touch()
        except OSError as error:
            raise UserError(f"cannot keep {name} in {prefix}: {error.strerror}; set XDG_CACHE_HOME") from error
    return program


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shim-scheduler"


async def _fetch(package: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise UserError(
            "the sandbox needs py-rattler to fetch Kubernetes: pip install 'shim-scheduler[sandbox]', or set KUBE_BIN"
        ) from error
    print(f"Fetching {package} from conda-forge into {prefix} (only once)", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=True)
    except Exception as error:  # rattler's errors share no base class
        raise UserError(
            f"cannot fetch {package} from conda-forge ({one_line(error)}); set KUBE_BIN to a folder that holds it"
        ) from error
