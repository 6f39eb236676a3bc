"""The only place where a kubelet may run: a QEMU guest with software emulation and no network device."""

from pathlib import Path

PROGRAM = "qemu-system-x86_64"
MARK = "kubelet-vm-guest"


def command(kernel: Path, *parameters: str) -> list[str]:
    """The kernel's console is the first serial port."""
    line = " ".join(["console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable", MARK, *parameters])
    return [
        PROGRAM, "-accel", "tcg,thread=single", "-cpu", "Nehalem",
        "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot", "-kernel", str(kernel), "-append", line,
    ]  # fmt: skip


def numa_machine(sockets: int, nodes: int, cores: int, threads: int) -> list[str]:
    """The flags for a machine of 4 GiB, with `cores` in each socket."""
    cpus = sockets * cores * threads
    argv = ["-m", "4G", "-smp", f"{cpus},sockets={sockets},cores={cores},threads={threads}"]
    for node in range(nodes):
        span = f"{node * cpus // nodes}-{(node + 1) * cpus // nodes - 1}"
        argv += ["-object", f"memory-backend-ram,id=m{node},size={4096 // nodes}M"]
        argv += ["-numa", f"node,nodeid={node},cpus={span},memdev=m{node}"]
    for a in range(nodes):
        for b in range(a + 1, nodes):
            near = a * sockets // nodes == b * sockets // nodes
            argv += ["-numa", f"dist,src={a},dst={b},val={12 if near else 21}"]
    return argv


def require_guest() -> None:
    if MARK not in Path("/proc/cmdline").read_text().split():
        raise SystemExit("this starts a kubelet, which changes the machine that it is on: it runs only in a QEMU guest")
