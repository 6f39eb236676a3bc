"""Irregular machines are listed as the kubelet sees them."""

import shutil

import pytest

from shim.agent.sources import SourceError
from tests.agent.nodes import SYSTEM, Node


def layout(node):
    return [(group["numa"], group["socket"], group["l3"], group["cores"]) for group in node.report()["cpus"]]


def add_l3(node, cache, first, last):
    for cpu in range(first, last + 1):
        for name, value in {"level": "3", "id": str(cache), "shared_cpu_list": f"{first}-{last}"}.items():
            node.write(f"{SYSTEM}/cpu/cpu{cpu}/cache/index3/{name}", value)


def test_offline_cpus_are_left_out(node):
    node.take_offline("2-3,5")
    node.restart_on_online_cpus()
    assert layout(node) == [(0, 0, 0, ["0,1"]), (1, 1, 1, ["4", "6,7"])]


def test_a_split_l3_keeps_its_ids_and_one_as_wide_as_its_node_takes_the_sockets(node):
    add_l3(node, 8, 0, 1)
    add_l3(node, 9, 2, 3)
    add_l3(node, 16, 4, 7)
    assert layout(node) == [(0, 0, 8, ["0,1"]), (0, 0, 9, ["2,3"]), (1, 1, 1, ["4,5", "6,7"])]


def test_without_numa_in_the_kernel_each_socket_is_a_node(node):
    shutil.rmtree(node.root / SYSTEM / "node")
    assert layout(node) == [(0, 0, 0, ["0,1", "2,3"]), (1, 1, 1, ["4,5", "6,7"])]


def test_numa_nodes_are_in_numeric_order_and_may_lack_cpus(root):
    node = Node(root, numa_nodes=11, cpus=22)
    node.take_offline("20-21")
    node.restart_on_online_cpus()
    node.write(f"{SYSTEM}/node/node10/cpulist", "\n")
    report = node.report()
    assert [numa["id"] for numa in report["numa"]] == list(range(11))
    assert [group["numa"] for group in report["cpus"]] == list(range(10))


def test_huge_pages_are_not_counted_twice(node):
    node.write(f"{SYSTEM}/node/node0/hugepages/hugepages-1048576kB/nr_hugepages", "2\n")
    node.write(f"{SYSTEM}/node/node0/hugepages/hugepages-2048kB/nr_hugepages", "0\n")
    assert node.report()["numa"][0]["memory"] == {"memory": "6Gi", "hugepages-1Gi": "2Gi"}


def test_a_cpu_that_goes_offline_under_a_running_kubelet_stops_the_report(node):
    collector = node.collector()
    with node.kubelet():
        collector.collect()
        node.take_offline("7")
        with pytest.raises(SourceError, match="disagree about CPU 7"):
            collector.collect()


def test_a_cpu_in_no_numa_node_is_refused(node):
    node.write(f"{SYSTEM}/node/node1/cpulist", "4-6")
    with pytest.raises(SourceError, match="CPU 7 in no NUMA node"):
        node.report()
