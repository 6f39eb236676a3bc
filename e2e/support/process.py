"""A child process that a test can signal, or stop gracefully."""

import os
import subprocess

from shim.sandbox import process


class Process(process.Process):
    def signal(self, number: int) -> None:
        if self.running():
            os.kill(self.pid, number)

    def stop(self, timeout: float = 30) -> int:
        """Send SIGTERM, and SIGKILL if that has not ended it in time."""
        self._child.terminate()
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()
