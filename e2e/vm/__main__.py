"""Build the guest's disk, boot it, and pass on what the tests inside say."""

import os
import shutil
import subprocess
import sys

from e2e.record.kubelet import qemu
from e2e.support.installed import ROOT, copy
from e2e.vm import image
from e2e.vm.folders import BUILD, cached, overlay, run, unpack
from e2e.vm.machine import IMAGE, PAUSE, SHAPE
from shim.sandbox.binaries import PACKAGES, binary

GUEST_PACKAGES = ["linux-image-cloud-amd64", "containerd", "runc", "iproute2", "kmod", "mount", "busybox-static",
                  "catatonit"]  # fmt: skip
DISK, LOGS = BUILD / "disk.ext4", BUILD / "log"
BOOT = "root=/dev/nvme0n1 rootwait rw init=/project/e2e/vm/init.sh"
LESS_WORK = "numa_balancing=disable init_on_alloc=0 psi=0 audit=0 nowatchdog"
HOURS = 3


def build_disk():
    """Return the kernel. The guest's own Python is the image's, so the tests need only pytest added."""
    packages = cached("packages", (image.SUITE, GUEST_PACKAGES), lambda to: unpack(image.SUITE, GUEST_PACKAGES, to))
    install = [*image.PIP, "install", *image.FOR_THE_IMAGE, "pytest"]
    pytest = cached("pytest", install, lambda to: run(*install, f"--target={to}"))
    ours, root = image.build(), BUILD / "root"
    shutil.rmtree(root, ignore_errors=True)
    for source, target in ((packages, root), (ours.root, root), (pytest, root / "project")):
        overlay(source, target)
    for folder in ("e2e", "tests", "charts"):
        copy(ROOT / folder, root / "project" / folder)
    for program in (*map(binary, PACKAGES), binary("kube-apiserver").with_name("kubelet")):
        shutil.copy(program, root / "usr/bin")
    ours.save(IMAGE, root / "images/shim")
    image.pause(packages / "usr/bin").save(PAUSE, root / "images/pause")
    image.precompile(root, "/project/e2e")
    (kernel,) = packages.glob("boot/vmlinuz-*")
    run("chroot", root, "/sbin/depmod", kernel.name.removeprefix("vmlinuz-"))
    DISK.unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, DISK, "8G", stdout=subprocess.DEVNULL)
    shutil.rmtree(root)
    return kernel


def guest(kernel):
    """With -icount the guest's clock counts instructions, so no probe or Lease runs out because the host is slow."""
    return [
        *qemu.command(kernel, BOOT, LESS_WORK), *qemu.numa_machine(*SHAPE),
        "-icount", "shift=0", "-rtc", "clock=vm",
        "-drive", f"file={DISK},format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=disk",
    ]  # fmt: skip


def main():
    if os.geteuid():
        raise SystemExit("run this as root: the Dockerfile's steps are followed in a chroot")
    for program in (qemu.PROGRAM, "mmdebstrap", "mke2fs", "debugfs"):
        if not shutil.which(program):
            raise SystemExit(f"{program} is not installed")
    command = ["nice", "-n", "5", "timeout", "--foreground", f"{HOURS}h", *guest(build_disk()), "-serial", "stdio"]
    print("Booting the guest", flush=True)
    subprocess.run(command, stdin=subprocess.DEVNULL, check=False)
    shutil.rmtree(LOGS, ignore_errors=True)
    run("debugfs", "-R", f"rdump /var/log {BUILD}", DISK, stderr=subprocess.DEVNULL)
    if not (LOGS / "passed").exists():
        sys.exit(f"The tests in the guest did not pass. Its logs are in {LOGS}")


if __name__ == "__main__":
    main()
