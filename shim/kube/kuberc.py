"""The policy in kubectl's preferences file on which credential plugins may run."""

import os
import shutil
from pathlib import Path
from typing import Any

import yaml

from shim.model.errors import UserError
from shim.model.text import decode_text


def check_plugin_allowed(command: str) -> None:
    named = os.environ.get("KUBERC")
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return
    # os.path, unlike pathlib, tolerates a container that has no home or may not look into it.
    path = named or os.path.expanduser("~/.kube/kuberc")  # noqa: PTH111
    if not (named or os.path.exists(path)):  # noqa: PTH110
        return
    try:
        documents = [each for each in yaml.safe_load_all(decode_text(Path(path).read_bytes())) if each]
        allowed = all(_allows(each, command) for each in documents)
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UserError(f"cannot tell which credential plugins {path} allows: {error}") from error
    if not allowed:
        raise UserError(f"the credentialPluginPolicy in {path} does not allow the credential plugin {command}")


def _allows(preferences: dict[str, Any], command: str) -> bool:
    policy, entries = preferences.get("credentialPluginPolicy"), preferences.get("credentialPluginAllowlist") or ()
    if policy != "Allowlist":
        return policy in (None, "", "AllowAll") and not entries
    names = (each.get("command") or each.get("name") for each in entries)  # `name` in kubectl 1.35
    return _resolved(command) in map(_resolved, filter(None, names))


def _resolved(command: str) -> str:
    return os.path.normpath(shutil.which(command) or command)
