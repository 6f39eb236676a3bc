"""The paths of the agent's inputs, and functions that read them or raise `SourceError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from shim.model.errors import UserError
from shim.model.text import decode_text

MAX_FILE_BYTES = 16 * 2**20
KUBELET_DIR = Path("/var/lib/kubelet")
USUAL_DROP_INS = "/etc/kubernetes/kubelet.conf.d"


class SourceError(UserError):
    """An input is missing, broken or at odds with another, so any report would be a guess."""


@dataclass(frozen=True, slots=True)
class Sources:
    """Paths as the node sees them; `root` is where that node's `/` is found."""

    root: Path
    kubelet_dir: Path = KUBELET_DIR
    kubelet_config: Path | None = None
    kubelet_config_dir: Path | None = None

    def rooted(self, path: Path | str) -> Path:
        return self.root.absolute() / str(path).lstrip("/")

    def kubelet_file(self, name: str) -> Path:
        return self.rooted(self.kubelet_dir) / name

    @property
    def system(self) -> Path:
        return self.rooted("/sys/devices/system")

    @property
    def boot_id(self) -> Path:
        return self.rooted("/proc/sys/kernel/random/boot_id")

    @property
    def device_plugins(self) -> Path:
        """The kubelet keeps this directory in its usual place even when its `--root-dir` is another."""
        path = self.kubelet_file("device-plugins")
        return path if exists(path) else self.rooted(KUBELET_DIR / "device-plugins")

    @property
    def socket(self) -> Path:
        return self.kubelet_file("pod-resources/kubelet.sock")

    @property
    def recorded_answer(self) -> Path:
        """A saved reply of the pod-resources API, read when a copied tree has no socket."""
        return self.rooted("/pod-resources/GetAllocatableResources.pb")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read or parse into a one-line `SourceError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, RecursionError) as error:
        raise SourceError(f"cannot read {path}: {' '.join(str(error).split())[:300]}") from error


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, raises for every error except a missing file."""
    with reading(path):
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


def read_bytes(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return file.read()


def read_text(path: Path) -> str:
    with reading(path):
        return decode_text(read_bytes(path)).strip()


def list_dir(path: Path) -> list[Path]:
    with reading(path):
        return sorted(path.iterdir())
