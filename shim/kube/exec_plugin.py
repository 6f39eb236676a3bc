"""Run a kubeconfig's credential plugin. The official client's runner hides its prompts and only logs a failure."""

import json
import os
import subprocess
import sys
import threading
from datetime import datetime
from typing import Any

import msgspec

from shim.kube.errors import one_line
from shim.kube.kuberc import check_plugin_allowed
from shim.model.errors import UserError

TIMEOUT = 30.0
"""For a renewal. The first run has no limit, because somebody may be logging in."""

PROMPTING = threading.Event()
"""Set while a plugin has the terminal."""


class Credential(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Output(msgspec.Struct):
    status: Credential


def run_plugin(plugin: dict[str, Any], cluster: dict[str, Any], may_prompt: bool) -> Credential:
    command = plugin["command"]
    check_plugin_allowed(command)
    interactive = may_prompt and plugin.get("interactiveMode") != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.get("interactiveMode") == "Always" and may_prompt and not interactive:
        raise UserError(f"the credential plugin {command} needs a terminal on standard input")
    spec = {"interactive": interactive} | ({"cluster": cluster} if plugin.get("provideClusterInfo") else {})
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    PROMPTING.set()
    try:
        result = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if may_prompt else TIMEOUT,
            check=False,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise UserError(one_line(f"cannot run the credential plugin {command}: {error.strerror}. {hint}")) from error
    except subprocess.TimeoutExpired as error:
        raise UserError(f"the credential plugin {command} gave no answer in {error.timeout:g} s") from error
    finally:
        PROMPTING.clear()
    if result.returncode:
        raise UserError(one_line(f"the credential plugin {command} exited with code {result.returncode}"))
    try:
        credential = msgspec.json.decode(result.stdout, type=_Output).status
    except msgspec.DecodeError as error:
        raise UserError(f"the credential plugin {command} did not print an ExecCredential: {error}") from error
    if not (credential.token or credential.client_certificate_data):
        raise UserError(f"the credential plugin {command} gave neither a token nor a client certificate")
    return credential
