"""Folders that are made once for each recipe, and Debian's packages unpacked into them."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from e2e.support.installed import ROOT

BUILD = ROOT / "build/vm"


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def cached(name, recipe, make):
    """The folder that `make` has filled for this recipe. That of any earlier recipe is dropped."""
    folder = BUILD / "cache" / name / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    if not folder.exists():
        print(f"Making {name}", flush=True)
        shutil.rmtree(folder.parent, ignore_errors=True)
        (unfinished := folder.with_name("unfinished")).mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def digest(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    kept = [file for file in files if file.is_file() and "__pycache__" not in file.parts]
    return hashlib.sha256(repr([(str(file), file.read_bytes()) for file in kept]).encode()).hexdigest()


def overlay(source, target):
    """Add one folder's files to another, as hard links: replace them there, and never edit them."""
    target.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--link", "--remove-destination", f"{source}/.", target)


def unpack(suite, packages, root: Path):
    """Packages and their dependencies. None of their scripts runs."""
    run("mmdebstrap", "--quiet", "--variant=extract", *(f"--include={name}" for name in packages), suite, root)
    for manuals in ("doc", "info", "locale", "man"):
        shutil.rmtree(root / "usr/share" / manuals, ignore_errors=True)
