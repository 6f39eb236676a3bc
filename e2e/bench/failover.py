"""The time from the end of a leader to its standby's first bind: python -m e2e.bench.failover"""

import argparse
import itertools
import signal
import time
from statistics import median

from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.scheduler import Scheduler
from shim.sandbox.objects import node, pod


def start_replica(sandbox, name, by_marker):
    sandbox.api.create(pod(name, scheduler="other", nodeName="n0"))
    replica = Scheduler(sandbox.kubeconfig, sandbox.folder / f"{name}.log", env={"POD_NAME": name if by_marker else ""})
    replica.wait_until(replica.ready)
    return replica


def fail_over(api, leader, signum, probe):
    """The probe is created as soon as the leader has stopped taking pods, so that only the standby can bind it."""
    began = time.monotonic()
    leader.signal(signum)
    while leader.running() and "Stopping" not in leader.logs():
        time.sleep(0.005)
    api.create(pod(probe, 1))
    while not api.get("Pod", probe)["spec"].get("nodeName"):
        if time.monotonic() > began + 120:
            raise TimeoutError("no standby took over")
        time.sleep(0.02)
    seconds = time.monotonic() - began
    leader.wait()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pods", type=int, default=2000, help="that run already")
    arguments = parser.parse_args()
    names, nodes = (f"replica-{number}" for number in itertools.count()), arguments.pods // 20 + 10
    with Sandbox() as sandbox:
        sandbox.api.create_many(node(f"n{number}", cpu=32) for number in range(nodes))
        sandbox.api.create_many(pod(f"p{number}", 1, nodeName=f"n{number % nodes}") for number in range(arguments.pods))
        leader = start_replica(sandbox, next(names), by_marker=False)
        wait_for(leader.leads)
        print(f"{nodes} nodes, {arguments.pods} pods, a Lease of 15 s")
        for signum, by_marker in itertools.product((signal.SIGTERM, signal.SIGKILL), (True, False)):
            times = []
            for _ in range(arguments.rounds):
                standby = start_replica(sandbox, name := next(names), by_marker)
                times.append(fail_over(sandbox.api, leader, signum, f"probe-{name}"))
                leader = standby
            how = "its marker" if by_marker else "a list"
            print(f"{signum.name}, catching up by {how}: median {median(times):.2f} s, worst {max(times):.2f} s")
        leader.stop()


if __name__ == "__main__":
    main()
