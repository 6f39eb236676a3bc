"""Container images without an engine or a registry: the Dockerfile is followed in a chroot, on a base made here."""

import hashlib
import io
import json
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from e2e.support.dockerfile import CONTEXT, STEPS
from e2e.support.installed import ROOT, copy
from e2e.vm.folders import cached, digest, overlay, run, unpack

PYTHON, SUITE = re.fullmatch(r"python:([\d.]+)-slim-(\w+) AS \w+", STEPS[0][1]).groups()
PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
PIP = [sys.executable, "-m", "pip", "--quiet"]
FOR_THE_IMAGE = [f"--python-version={PYTHON}", "--only-binary=:all:"]


@dataclass(frozen=True)
class Image:
    root: Path
    env: dict
    config: dict
    """As in an OCI image, without Env."""

    def configured(self, **fields):
        return replace(self, config=self.config | fields)

    def save(self, name, folder):
        """Write `image.tar` as `docker save` would, but with the files beside it, in `root`.

        Under emulation, hashing and unpacking them would take longer than all the tests. So the one layer holds only
        a mark, by which the guest finds the place that they are to be moved to.
        """
        overlay(self.root, folder / "root")
        layer = _tar({f".{folder.name}": b""})
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        config = self.config | {"Env": [f"{key}={value}" for key, value in self.env.items()]}
        documents = {
            "config.json": {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs},
            "manifest.json": [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}],
        }
        files = {file: json.dumps(document).encode() for file, document in documents.items()}
        (folder / "image.tar").write_bytes(_tar(files | {"layer.tar": layer}))


def _tar(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def build():
    """The Dockerfile's last stage."""
    stages = {STEPS[0][1].split()[0]: Image(cached("base", (PYTHON, SUITE), _base), {"PATH": PATH}, {})}
    for number, (instruction, text) in enumerate(STEPS):
        if instruction == "FROM":
            parent, _, name = text.partition(" AS ")
            stages[name] = stages[parent]
        else:
            stages[name] = _follow(stages[name], f"step-{number + 1}", instruction, text, stages)
    return stages[name]


def pause(programs):
    """A pause image, from a folder that has catatonit and busybox. Its shell lets it serve as a workload too."""

    def make(root):
        (root / "bin").mkdir()
        for program in ("catatonit", "busybox"):
            shutil.copy(programs / program, root / "bin")
        (root / "bin/sh").symlink_to("busybox")

    config = {"Entrypoint": ["/bin/catatonit", "-P"], "User": "65535:65535"}
    return Image(cached("pause", programs, make), {"PATH": "/bin"}, config)


def precompile(root, *folders):
    """Under emulation, compiling at each start would take longer than the tests."""
    run("chroot", root, "/usr/local/bin/python", "-m", "compileall", "-q", "-x", "lib2to3", *folders)


def _base(root):
    """Stands in for the Dockerfile's base: the same Debian release, with the same Python release in /usr/local."""
    unpack(SUITE, ["?essential", "libstdc++6"], root)
    for table in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{table}.master", root / "etc" / table)
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "shim.sandbox.fetch", f"python {PYTHON}.*", f"{scratch}/python")
        shutil.copytree(f"{scratch}/python", root / "usr/local", symlinks=True, dirs_exist_ok=True)
    run("chroot", root, "/sbin/ldconfig")
    precompile(root, f"/usr/local/lib/python{PYTHON}")


def _follow(image, name, instruction, text, stages):
    folder = image.config.get("WorkingDir", "/")

    def layer(recipe, change):
        def make(root):
            overlay(image.root, root)
            change(root)

        return replace(image, root=cached(name, (image, text, recipe), make))

    match instruction, text.split():
        case "RUN", _:
            return layer((), partial(_shell, f"cd {folder} && {text}", image.env))
        case "COPY", [option, source, target] if option.startswith("--from="):
            source = stages[option.removeprefix("--from=")].root / source.lstrip("/")
            return layer(source, lambda root: overlay(source, root / target.lstrip("/")))
        case "COPY", [*sources, target] if set(sources) <= set(CONTEXT):
            inside = Path(folder, target).relative_to("/")
            recipe = [digest(ROOT / source) for source in sources]
            return layer(recipe, lambda root: [copy(ROOT / source, root / inside) for source in sources])
        case "WORKDIR", [path]:
            return layer((), lambda root: (root / path.lstrip("/")).mkdir()).configured(WorkingDir=path)
        case "ENV", _:
            return replace(image, env=image.env | _pairs(re.sub(r"\$(\w+)", lambda name: image.env[name[1]], text)))
        case "LABEL", _:
            return image.configured(Labels=_pairs(text))
        case "USER", [user]:
            return image.configured(User=user)
        case "ENTRYPOINT" | "CMD", _:
            return image.configured(**{instruction.title(): json.loads(text)})
    raise SystemExit(f"cannot follow this line of the Dockerfile: {instruction} {text}")


def _pairs(text):
    return dict(word.split("=", 1) for word in shlex.split(text))


def _shell(line, env, root):
    """The host's pip fetches the wheels, so that its proxy, mirror and certificates apply."""
    pins = ROOT / "constraints.txt"
    backend = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]

    def download(folder):
        for wanted in (["--no-deps", "-r", pins], backend):
            run(*PIP, "download", *FOR_THE_IMAGE, f"--dest={folder}", *wanted)

    overlay(cached("wheels", (PYTHON, digest(pins), backend), download), root / "wheels")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_QUIET": "1"}
    run(shutil.which("chroot"), root, "/bin/sh", "-c", line, env=env | offline, umask=0o022)
    shutil.rmtree(root / "wheels")
