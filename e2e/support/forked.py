"""`shim run`, forked from a process that has done its imports. They are most of what a short life costs."""

import multiprocessing
import os
import subprocess
import sys

from e2e.support.scheduler import Scheduler
from shim.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "shim.service.server"])


class ForkedScheduler(Scheduler):
    def _start(self, argv, env):
        self.log_path.touch()
        child = _Child(target=_run, args=(list(map(str, argv[argv.index("run") :])), env, self.log_path))
        child.start()
        return child


class _Child(_FORKS.Process):
    """With the methods of a Popen."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired(self.name, timeout)
        return self.exitcode


def _run(arguments, env, log):
    os.setsid()
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.environ.update(env)
    sys.argv = ["shim", *arguments]
    main()
