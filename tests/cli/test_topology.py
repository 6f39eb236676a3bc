from shim.sandbox.objects import node
from tests.numa.machines import GPU, machine
from tests.numa_hosts import exporter_zones, host, pinned


def test_cores_and_devices_are_drawn_with_their_holders(shim):
    listed = {"pod": "default/a", "container": "main", "cpus": "4-5", "devices": {GPU: ["gpu-1"]}}
    report = machine(2, 2, threads=2, gpus=[[0], [1]], reservedCpus="0-1", allocations=[listed])
    pods = pinned("a", 2, nodeName="n1", requests={GPU: 1}), pinned("b", 2, nodeName="n1")
    assert shim("topology n1", cluster=[host(report, gpus=2), *pods]).out == (
        """\
n1: topology policy single-numa-node (container scope)
CPU policy static, memory policy None

NUMA node 0  socket 0, 2 cores, CPUs 0-3
  cpu              0 of 4 free  ## AA
  example.com/gpu  1 of 1 free  .

NUMA node 1  socket 1, 2 cores, CPUs 4-7
  cpu              2 of 4 free  BB ..
  example.com/gpu  0 of 1 free  B

Held by
  A  default/b  CPUs 2-3 (predicted)
  B  default/a  CPUs 4-5, 1 example.com/gpu

. free   # reserved   ! unhealthy   A held   (a core's threads side by side)
"""
    )


def test_without_a_usable_report_it_says_what_is_known(shim):
    assert "n1 has no topology report" in shim("topology n1", cluster=[node("n1")]).words
    assert "cannot be trusted" in shim("topology n1", cluster=[host({"version": 9})]).words
    assert "NUMA node 1 cpu 3 of" in shim("topology n1", cluster=[node("n1"), exporter_zones(2, 3)]).words


def test_a_wrong_name_gets_a_suggestion(shim):
    result = shim("topology worker1", cluster=[node("worker-1")])
    assert result == (2, "", "shim: topology: there is no node worker1; did you mean worker-1?\n")
