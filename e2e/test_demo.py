"""`shim demo` as a new user meets it."""

import os
import re
import shlex
import signal
import subprocess
import sys
from itertools import takewhile

from e2e.support.command import SHIM, shim
from e2e.support.wipe import DIRECT
from shim.sandbox.devices import API
from shim.sandbox.process import is_listening


def test_the_demo_tells_its_story_offers_commands_that_work_and_cleans_up(api, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "80"}
    with subprocess.Popen([*SHIM, "demo", "--keep"], stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            lines = list(takewhile(lambda line: "kubectl get" not in line, demo.stdout))
            story = " ".join("".join(lines).split())
            assert "lab/train-0 runs on gpu-1 lab/train-1 runs on gpu-1" in story
            assert re.search(r"lab/simulation waits \(Unschedulable\): .* 1 node\(s\) cannot align the pod", story)
            assert re.search(r"lab/batch-\d evicted from (worker-\d) shop/checkout runs on \1", story)
            assert story.count("evicted from") == 1
            assert "lab/render waits (QuotaExceeded)" in story
            claimed = "gpu-1 claim shop/h100, for recommender" in story
            assert ("shop/recommender runs on gpu-2" in story, claimed) == (api.serves(API),) * 2

            address, port = re.search(r"(http://127.0.0.1:(\d+))/", story).groups()
            assert DIRECT.open(f"{address}/readyz").status == 200
            there = environment | {"KUBECONFIG": re.search(r"KUBECONFIG=(\S+)", story)[1]}
            commands = [shlex.split(line)[1:] for line in lines if line.startswith("  shim ")]
            why, more_nodes, drained = (shim(*command, env=there).stdout for command in commands)
            assert "needs 6 CPUs in one NUMA node; free: 2 and 4" in why
            assert "gpu-1-copy-1" in more_nodes
            assert "were unschedulable" in " ".join(drained.split())
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
    assert not is_listening(int(port))


def test_without_rattler_the_demo_says_what_to_install(tmp_path):
    environment = os.environ | {"KUBE_BIN": "", "XDG_CACHE_HOME": str(tmp_path)}
    program = "import sys; sys.modules['rattler'] = None; from shim.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "pip install '.[sandbox]'" in result.stderr
