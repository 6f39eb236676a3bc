"""The kubelet's settings from its files: the main file, then the drop-ins, then its flags."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from shim.agent.config import KubeletConfig, UnknownSettingsError, validated
from shim.agent.sources import USUAL_DROP_INS, Sources, exists, list_dir, read_text, reading
from shim.model.errors import UserError

KIND = "KubeletConfiguration"


class Layout(NamedTuple):
    """Where a distribution keeps the settings. A relative path is in the kubelet's directory."""

    main: str = ""
    drop_ins: str = ""
    flags: str = ""


_EKS = "/etc/kubernetes/kubelet/config.json"
LAYOUTS = (
    Layout("config.yaml", USUAL_DROP_INS, "kubeadm-flags.env"),  # kubeadm, kind
    Layout(_EKS, f"{_EKS}.d", "/etc/eks/kubelet/environment"),
    Layout("/etc/kubernetes/kubelet/config"),  # Bottlerocket
    Layout("/home/kubernetes/kubelet-config.yaml", flags="/etc/default/kubelet"),  # GKE
    Layout("/etc/default/kubeletconfig.json", flags="/etc/default/kubelet"),  # AKS
    Layout("/etc/kubernetes/kubelet.yaml"),  # Talos
    Layout(drop_ins="/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"),
    Layout(drop_ins="/var/lib/rancher/rke2/agent/etc/kubelet.conf.d"),
    Layout(flags="/var/snap/microk8s/current/args/kubelet"),
    Layout("/etc/kubernetes/kubelet.conf", "/etc/openshift/kubelet.conf.d"),  # late: elsewhere it is a kubeconfig
    Layout(flags="/etc/default/kubelet"),  # AKS without a file
)

_FLAGS = {
    "topology-manager-policy": "topologyManagerPolicy",
    "topology-manager-scope": "topologyManagerScope",
    "topology-manager-policy-options": "topologyManagerPolicyOptions",
    "cpu-manager-policy": "cpuManagerPolicy",
    "cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "memory-manager-policy": "memoryManagerPolicy",
    "reserved-cpus": "reservedSystemCPUs",
}
_FLAG = re.compile(r"""--([a-z-]+)(?:=|\s+)["']?(?!--)([^\s"']+)""")


class StaleMountError(UserError):
    """Ends the agent, because only a new container gets the new file."""


def read_config(sources: Sources) -> KubeletConfig:
    main, drop_ins, flag_file = _find(sources)
    files = [*([main] if main else ()), *(_drop_in_files(drop_ins) if drop_ins else ())]
    settings: dict[str, Any] = {}
    for path in files:
        with reading(path):
            settings = _merge(settings, _parse(read_text(path)))
    flags = _read_flags(flag_file) if flag_file else {}
    if "config-dir" in flags and not drop_ins:
        raise UnknownSettingsError(f"the kubelet's drop-ins in {flags['config-dir']} are not in sight")
    settings |= {_FLAGS[name]: _flag_value(name, value) for name, value in flags.items() if name in _FLAGS}
    if not main and "topologyManagerPolicy" not in settings:
        # Such a kubelet is set up by flags, and no state file would show this one.
        raise UnknownSettingsError(
            f"there is no {sources.kubelet_file(LAYOUTS[0].main)}, and no other known file names a topology policy"
        )
    return validated(settings, main or drop_ins or flag_file)


def config_was_replaced(sources: Sources) -> bool:
    """A file that is mounted by itself stays the old one when the node's is replaced, and then has no name left."""
    if not sources.kubelet_config or not exists(path := sources.rooted(sources.kubelet_config)):
        return False
    with reading(path):
        return path.stat().st_nlink == 0


def _find(sources: Sources) -> tuple[Path | None, Path | None, Path | None]:
    """The paths of the first layout that the node has. Named ones take their place, and a named file must exist."""

    def found(path: Path | str | None) -> Path | None:
        return at if path and exists(at := sources.rooted(sources.kubelet_dir / path)) else None

    named = sources.kubelet_config
    if named:
        known = (layout for layout in LAYOUTS if sources.kubelet_dir / layout.main == named)
        layout = next(known, Layout(drop_ins=USUAL_DROP_INS))
    else:
        layout = next((each for each in LAYOUTS if found(each.main or each.drop_ins or each.flags)), Layout())
    main = sources.rooted(named) if named else found(layout.main)
    return main, found(sources.kubelet_config_dir or layout.drop_ins), found(layout.flags)


def _read_flags(path: Path) -> dict[str, str]:
    lines = (line for line in read_text(path).splitlines() if not line.lstrip().startswith("#"))
    return dict(_FLAG.findall("\n".join(lines)))


def _flag_value(name: str, text: str) -> object:
    return dict(pair.partition("=")[::2] for pair in text.split(",")) if name.endswith("-options") else text


def _drop_in_files(directory: Path) -> Iterator[Path]:
    for path in list_dir(directory):
        if path.is_dir() and not path.is_symlink():
            yield from _drop_in_files(path)
        elif path.name.endswith(".conf"):
            yield path


@lru_cache(maxsize=64)
def _parse(content: str) -> dict[str, Any]:
    try:
        # JSON is YAML, but PyYAML refuses tabs between tokens, which the kubelet accepts.
        document = next(yaml.safe_load_all(content.expandtabs()), None)
    except yaml.YAMLError as error:
        raise ValueError(f"neither YAML nor JSON: {error}") from error
    # Without this, an empty file or the wrong one would read as "every policy is off".
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise ValueError(f"it lacks 'kind: {KIND}'")
    return document


def _merge(base: object, patch: dict[str, Any]) -> dict[str, Any]:
    """A JSON merge patch: maps merge, null removes, anything else replaces."""
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value) if isinstance(value, dict) else value
    return merged
