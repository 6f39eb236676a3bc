"""The runs that can be recorded: each is a machine, its devices and the kubelet's policies."""

GPU, NIC, FPGA = "example.com/gpu", "example.com/nic", "example.com/fpga"


def devices(resource: str, spec: str) -> dict:
    """One word a device: its NUMA nodes as digits, - for none, and ! if it is unhealthy."""
    kind = resource.split("/")[1]
    return {resource: [
        {"id": f"{kind}-{i}", "numa": [int(c) for c in word if c.isdigit()], "healthy": "!" not in word}
        for i, word in enumerate(spec.split())
    ]}  # fmt: skip


OPTIONS = {"full": "full-pcpus-only", "spread": "distribute-cpus-across-numa", "strict": "strict-cpu-reservation",
           "uncore": "prefer-align-cpus-by-uncorecache", "socket": "align-by-socket",
           "cores": "distribute-cpus-across-cores"}  # fmt: skip
POLICIES = {"none": "none", "best": "best-effort", "restricted": "restricted", "single": "single-numa-node"}
RUNS: dict[str, dict] = {}
# Machines that QEMU itself emulates: sockets, NUMA nodes, cores a socket, threads a core.
EMULATED = {"qemu2": (2, 2, 4, 2), "qemu4": (2, 4, 4, 2)}


def run(name: str, reserved: str, *resources: dict, **more) -> None:
    """The name is machine-policy-scope[-option...]."""
    machine, policy, scope, *flags = name.split("-")
    RUNS[name] = {
        "machine": machine, "topologyPolicy": POLICIES[policy], "topologyScope": scope, "reservedCpus": reserved,
        "topologyOptions": {"prefer-closest-numa-nodes": "true"} if "closest" in flags else {},
        "cpuPolicy": "none" if "nocpu" in flags else "static",
        "cpuOptions": {OPTIONS[flag]: "true" for flag in flags if flag in OPTIONS},
        "memoryPolicy": "Static" if "memory" in flags else "None",
        "devices": {key: value for resource in resources for key, value in resource.items()},
        "podLevel": "podlevel" in flags, "reservedMib": 1024, "unitMib": 1024, "adds": 36, "first": [],
        "offline": [], "snapshot": False, "restart": False, **more,
    }  # fmt: skip


ISSUE = "24-25,47,72"
GPU2 = devices(GPU, "0 0 0 0 1 1 1 1")
SICK2 = devices(GPU, "0 0! 0 0 1 1! 1! 1")
NIC2 = devices(NIC, "0 0 0 1")
WIDE2 = devices(NIC, "01 01 0 1 -")
FREE = devices(FPGA, "- - - -!")
GPU4 = devices(GPU, "0 0 1 1 2 2 3 3")
NIC4 = devices(NIC, "01 01 23 23 3!")
GPU8 = devices(GPU, "1 1 3 3 5 5! 7 7")
SMALL = {"reservedMib": 256, "unitMib": 32, "adds": 14, "snapshot": True}

run("issue124066-single-container-full", ISSUE, GPU2, first=[20, 20, 20, 20, 3, 1], snapshot=True)
run("smt2-single-container", "0,16", GPU2, NIC2)
run("numa4-restricted-pod", "0,24", GPU4)
run("issue124066-none-container-full", ISSUE, first=[20, 20, 20, 20, 3, 1])
run("smt2-restricted-container-memory", "0,16", SICK2, restart=True)
run("nosmt-single-pod", "0", SICK2, FREE, restart=True)
run("numa8-single-container-full", "0,32", GPU8)
run("hybrid2-restricted-container-full", "0-1", NIC2)
run("asymmetric-restricted-container", "0,20", devices(GPU, "0 1 1 1 2 2"))
run("numa4-best-container-spread", "0,24", GPU4, NIC4)
run("smt2-single-pod-memory", "0,16", GPU2, restart=True)
run("interleaved-single-container-full", "0-1", WIDE2)
run("crossed4-restricted-container-closest", "0-1", GPU4)
run("issue124066-restricted-pod", ISSUE, SICK2, first=[20, 20, 20, 20])
run("numa8-restricted-container-closest", "0,32")
run("smt2-best-pod-full", "0,8", WIDE2, FREE)
run("numa4-single-container-memory", "0,12,24,36", GPU4, NIC4, restart=True)
run("issue124066-best-container-full", ISSUE, NIC2, first=[20, 20, 20, 20])
run("smt2-none-container", "0", GPU2, FREE)
run("smt2huge-restricted-pod-memory", "0,16", NIC2)
run("numa4-restricted-container-full-spread", "0,24", NIC4)
run("online96-single-container-full", ISSUE, GPU2, first=[20, 20, 20, 20, 3, 1])
run("crossed4-best-pod-closest", "0-1", GPU4, devices(NIC, "0 3"))
run("hybrid1-single-container", "0-1", FREE)
run("numa8-best-pod-spread", "0,32")
run("asymmetric-single-pod-full", "0,10", devices(GPU, "0 1 1 1! 2 2"), devices(NIC, "0 12 12"))
run("smt2huge-single-container-memory", "0,16", WIDE2)
run("nosmt-restricted-container", "0-1", GPU2, WIDE2, restart=True)
run("numa4-best-container-memory", "0,24", GPU4, restart=True)
run("numa4-none-pod-full-spread", "0,24")
run("smt4-restricted-pod-full", "0-1", GPU2)
run("chiplet-single-container-uncore", "0,32", GPU2)
run("sockets4-restricted-container", "0,16", SICK2, NIC2)
run("smt2-single-container-nocpu", "0,16", GPU2, NIC2)
run("cpuless-restricted-container-memory", "0,16", devices(GPU, "0 0 1 1 2"))
run("hybrid2-single-pod-strict", "0-1", SICK2)
run("smt2-none-container-memory", "0,16", NIC2)
run("numa4-restricted-container-socket", "0,24", GPU4)
run("chiplet-restricted-pod-full-uncore", "0,32")
run("smt2-single-pod-memory-podlevel", "0,16", GPU2)
run("interleaved-best-container-cores", "0,20", GPU2)
run("numa8-single-pod", "0,32", GPU8, devices(NIC, "0123 0123 4567 4567"))
# Socket 0 is left with 13 of its 20 CPUs, which is the machine's CPUs / sockets.
run("asymmetric-none-container", "0-3,10,14,20-22", first=[20], adds=16)
run("smt2-restricted-container-full", "0,8", SICK2, WIDE2)
run("numa4-single-pod-full", "0,6", GPU4, NIC4)
run("qemu2-single-container-full-memory", "0-1", SICK2, FREE, **SMALL)
run("qemu4-restricted-pod", "0", GPU4, NIC4, offline=[15], **SMALL)
