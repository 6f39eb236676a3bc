"""Child processes that end when their parent does, and free ports for them."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from shim.kube.errors import one_line
from shim.model.errors import UserError

# The watchdog's stdin closes when the parent dies, even by SIGKILL. It then kills the child.
_WATCHDOG = 'read -r _ || kill -9 "$0"'


class Process:
    def __init__(self, argv: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.name = Path(argv[0]).name
        self.log_path = log
        self._child = self._start(argv, {**os.environ, **(env or {})})
        self.pid = self._child.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _start(self, argv: Sequence[str | Path], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as output:
            try:
                # In a session of its own, so that Ctrl-C reaches only us and we stop the children in order.
                return subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, start_new_session=True
                )
            except OSError as error:
                raise UserError(f"cannot run {argv[0]}: {error.strerror}") from error

    def logs(self) -> str:
        return self.log_path.read_text(errors="replace")

    def running(self) -> bool:
        if self._child.poll() is None:
            return True
        self.wait()
        return False

    def wait(self, timeout: float | None = None) -> int:
        """The exit code."""
        code = self._child.wait(timeout)
        if self._watchdog.returncode is None:
            self._watchdog.communicate(b"\n")
        return code

    def kill(self) -> int:
        self._child.kill()
        return self.wait()

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running() or time.monotonic() > deadline:
                fate = f"was not ready after {timeout:g} s" if self.running() else f"exited with code {self.wait()}"
                last_line = self.logs().strip().rpartition("\n")[2]
                raise UserError(f"{self.name} {fate}: {one_line(last_line)}")
            time.sleep(0.05)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
