"""The kubelet's settings that decide admission."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from shim.agent.sources import SourceError

POD_LEVEL_MANAGERS = "PodLevelResourceManagers"


class UnknownSettingsError(SourceError):
    """Nothing that the agent can reach says what the settings are."""


def _as_written(value: object) -> object:
    """YAML makes a number or a boolean of an unquoted value, where the kubelet's field is a string."""
    return json.dumps(value) if isinstance(value, int) else value


Text = Annotated[str, BeforeValidator(_as_written)]


class KubeletConfig(BaseModel):
    """With the kubelet's defaults."""

    model_config = ConfigDict(frozen=True)

    topology_policy: str = Field("none", alias="topologyManagerPolicy")
    topology_scope: str = Field("container", alias="topologyManagerScope")
    topology_options: dict[str, Text] = Field({}, alias="topologyManagerPolicyOptions")
    cpu_policy: str = Field("none", alias="cpuManagerPolicy")
    cpu_options: dict[str, Text] = Field({}, alias="cpuManagerPolicyOptions")
    memory_policy: str = Field("None", alias="memoryManagerPolicy")
    reserved_cpus: Text = Field("", alias="reservedSystemCPUs")
    feature_gates: dict[str, bool] = Field({}, alias="featureGates")


def validated(settings: dict[str, Any], source: object) -> KubeletConfig:
    try:
        return KubeletConfig.model_validate({key: value for key, value in settings.items() if value not in ("", None)})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise SourceError(f"the kubelet's configuration ({source}) has a bad {field}: {first['msg']}") from error
