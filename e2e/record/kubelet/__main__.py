"""Boot a QEMU guest, let a real kubelet judge pods inside it, and collect what it decided."""

import argparse
import base64
import gzip
import json
import lzma
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import grpc
import typing_extensions

from e2e.record.kubelet import qemu
from e2e.record.kubelet.machines import MACHINES, write_files
from e2e.record.kubelet.runs import EMULATED, RUNS
from shim.sandbox.binaries import binary

PROJECT = Path(__file__).parents[3]
GUEST_SOURCES = ("e2e/record/kubelet/*.py", "shim/model/cpulist.py", "shim/model/quantity.py")
PYTHON = Path(sys.executable).resolve()
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin PYTHONPATH=/site PYTHONDONTWRITEBYTECODE=1 GRPC_VERBOSITY=NONE
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -t tmpfs tmpfs /run
ip link set lo up; hostname node; stty -F /dev/ttyS1 raw
echo 0123456789abcdef0123456789abcdef > /etc/machine-id; echo 'root:x:0:0::/:/bin/sh' > /etc/passwd
{PYTHON} -m e2e.record.kubelet.guest
poweroff -f
"""


def build(root: Path, args: argparse.Namespace) -> None:
    """The guest's file system: busybox, the kubelet, this Python with grpc, and the recorder."""

    def program(source: Path, target: str) -> None:
        (root / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / target)
        needs = subprocess.run(["ldd", source], capture_output=True, text=True).stdout
        for library in re.findall(r"(/\S+) \(0x", needs):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])

    for name in ("proc", "sys", "dev", "run", "tmp", "etc", "site", "var/lib/kubelet", "var/log"):
        (root / name).mkdir(parents=True)
    program(binary("kube-apiserver").with_name("kubelet"), "bin/kubelet")
    program(args.busybox, "bin/busybox")
    program(PYTHON, str(PYTHON)[1:])
    stdlib = Path(sysconfig.get_path("stdlib"))
    skip = shutil.ignore_patterns("test", "config-*", "site-packages", "pydoc_data", "*.so")
    for source, target in ((stdlib, str(stdlib)[1:]), (Path(grpc.__file__).parent, "site/grpc")):
        shutil.copytree(source, root / target, ignore=skip, dirs_exist_ok=True)
        for library in source.glob("*/*.so"):
            program(library, f"{target}/{library.relative_to(source)}")
    shutil.copy(typing_extensions.__file__, root / "site")  # grpc imports it
    for script in (path for pattern in GUEST_SOURCES for path in PROJECT.glob(pattern)):
        (folder := root / "site" / script.parent.relative_to(PROJECT)).mkdir(parents=True, exist_ok=True)
        shutil.copy(script, folder)
    subprocess.run([PYTHON, "-m", "compileall", "-q", root / "site"], check=True)
    for name in {RUNS[run]["machine"] for run in args.runs} & set(MACHINES):
        write_files(MACHINES[name], root / "machines" / name)
    (root / "runs").write_text("\n".join(args.runs))
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)


def machine_flags(runs: list[str]) -> list[str]:
    machine = RUNS[runs[0]]["machine"]
    return qemu.numa_machine(*EMULATED[machine]) if machine in EMULATED else ["-m", "2G"]


def collect(serial: Path, out: Path) -> None:
    """Unpack what the guest sent, into the folders that tests/cases has."""
    for line in serial.read_bytes().split(b"\n")[:-1]:
        name, packed = line.decode().split()
        data = gzip.decompress(base64.b64decode(packed))
        if name.endswith(".json"):
            (out / "kubelet" / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
            if RUNS[name.removesuffix(".json")]["snapshot"]:
                (out / "agent" / name).write_text(json.dumps(final_report(json.loads(data))) + "\n")
        elif name.endswith(".tar"):
            (out / "agent" / f"{name}.xz").write_bytes(lzma.compress(data))
        else:
            (out / "logs" / name).write_bytes(data)


def final_report(case: dict) -> dict:
    """The topology report that the agent should give after the last step."""
    deleted = {step.get("delete") for step in case["steps"]}
    allocations = [
        {"pod": step["add"]["metadata"]["uid"], **held}
        for step in case["steps"]
        if step.get("admitted") and step["add"]["metadata"]["name"] not in deleted
        for held in step["allocations"]
    ]
    return case["topology"] | {"allocations": allocations}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m e2e.record.kubelet", description=__doc__)
    parser.add_argument("--kernel", type=Path, required=True, help="a Linux image for x86-64")
    parser.add_argument("--busybox", type=Path, required=True, help="a busybox program")
    parser.add_argument("--out", type=Path, default=Path("build/recordings"))
    parser.add_argument("--seconds", default="3600", help="time limit of the guest")
    parser.add_argument("runs", nargs="+", choices=list(RUNS), metavar="RUN")
    args = parser.parse_args()
    if len(args.runs) > 1 and any(RUNS[run]["machine"] in EMULATED for run in args.runs):
        parser.error("a run on an emulated machine needs a guest of its own")
    for program in (qemu.PROGRAM, "cpio"):
        if not shutil.which(program):
            parser.error(f"{program} is not installed")
    for folder in ("kubelet", "agent", "logs"):
        (args.out / folder).mkdir(parents=True, exist_ok=True)
    serial, console = (args.out / "logs" / f"{args.runs[0]}.{suffix}" for suffix in ("serial", "console"))
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch, "root"), args)
        subprocess.run("find . | cpio --quiet -o -H newc > ../initrd", shell=True, check=True, cwd=f"{scratch}/root")
        subprocess.run([
            "nice", "-n", "15", "timeout", args.seconds, *qemu.command(args.kernel), *machine_flags(args.runs),
            "-initrd", f"{scratch}/initrd",
            "-serial", f"file:{console}", "-serial", f"file:{serial}",
        ], stdin=subprocess.DEVNULL)  # fmt: skip
    collect(serial, args.out)
    print(console.read_text(errors="replace"))
    sent = {line.partition(b" ")[0].decode() for line in serial.read_bytes().split(b"\n")[:-1]}
    if failed := [run for run in args.runs if f"{run}.json" not in sent]:
        raise SystemExit(f"no recording of {', '.join(failed)}: see {args.out / 'logs'}")


if __name__ == "__main__":
    main()
