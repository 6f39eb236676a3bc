"""Replace a kubeconfig atomically, under the lock that kubectl uses."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from shim.kube.retry import Backoff

LOCK_SECONDS = 2.0


@contextmanager
def editing(path: Path) -> Iterator[IO[bytes]]:
    """Yield an empty file, which takes the place, owner and mode of `path` if the block succeeds."""
    target = path.resolve()  # a symbolic link stays one
    with _locked(Path(f"{path}.lock")), tempfile.TemporaryDirectory(dir=target.parent) as folder:
        with (draft := Path(folder, target.name)).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    deadline, backoff = time.monotonic() + LOCK_SECONDS, Backoff(0.01, 0.2)
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(backoff.delay())
    try:
        yield
    finally:
        lock.unlink()
