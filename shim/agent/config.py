"""The kubelet's configuration: its main file with the drop-ins merged over it, as the kubelet merges them."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from shim.agent.sources import SourceError, list_dir, read_text, reading

KIND = "KubeletConfiguration"


def _as_written(value: object) -> object:
    """YAML makes a number or a boolean of an unquoted value, where the kubelet's field is a string."""
    return json.dumps(value) if isinstance(value, int) else value


Text = Annotated[str, BeforeValidator(_as_written)]


class KubeletConfig(BaseModel):
    """The settings that decide admission, with the kubelet's defaults."""

    model_config = ConfigDict(frozen=True)

    topology_policy: str = Field("none", alias="topologyManagerPolicy")
    topology_scope: str = Field("container", alias="topologyManagerScope")
    topology_options: dict[str, Text] = Field({}, alias="topologyManagerPolicyOptions")
    cpu_policy: str = Field("none", alias="cpuManagerPolicy")
    cpu_options: dict[str, Text] = Field({}, alias="cpuManagerPolicyOptions")
    memory_policy: str = Field("None", alias="memoryManagerPolicy")
    reserved_cpus: Text = Field("", alias="reservedSystemCPUs")


def read_config(main: Path, drop_ins: Path | None) -> KubeletConfig:
    settings: dict[str, Any] = {}
    for path in (main, *(_drop_in_files(drop_ins) if drop_ins else ())):
        with reading(path):
            settings = _merge(settings, _parse(read_text(path)))
    try:
        return KubeletConfig.model_validate({key: value for key, value in settings.items() if value != ""})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise SourceError(f"the kubelet's configuration ({main}) has a bad {field}: {first['msg']}") from error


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
