"""The verdict on an edit of a queue ConfigMap: the scheduler's own loader, on the maps as they would then be."""

from collections.abc import Mapping
from contextlib import suppress

from shim.admission.identity import RefusedError
from shim.admission.policy import Object
from shim.queues.configmaps import ConfigMapError, Settings, merge_config_maps
from shim.queues.loading import load_queues


def review_config_map(edited: Object, current: Mapping[str, Object | None]) -> list[str]:
    """The warnings for its author. `current` has each of the release's maps by name, in their order."""
    name = edited["metadata"].get("name")
    if name not in current:
        return []
    try:
        settings = merge_config_maps(*{**current, name: edited}.values())
    except ConfigMapError as error:
        if (culprit := list(current)[error.index]) == name:
            raise RefusedError(str(error)) from None
        return [f"ConfigMap {culprit}: {error}"]
    before, loaded = _settings(current), load_queues(settings.queues_text)
    if loaded.errors and settings.queues_text != before.queues_text:
        raise RefusedError("\n".join([f"the scheduler would refuse {settings.queues_key}:", *map(str, loaded.errors)]))
    if slips := _new_slips(settings, before, edited, current[name] or {}):
        raise RefusedError("\n".join(slips))
    # Errors that were there before must not block other edits, such as an upgrade of the chart.
    findings = (f"{settings.queues_key}, {each}" for each in (*loaded.errors, *loaded.warnings))
    return [*settings.slips.values(), *settings.warnings, *findings]


def _settings(maps: Mapping[str, Object | None]) -> Settings:
    with suppress(ConfigMapError):
        return merge_config_maps(*maps.values())
    return merge_config_maps()


def _new_slips(after: Settings, before: Settings, edited: Object, old: Object) -> list[str]:
    """To write again under a key that is not read counts as new."""
    return [
        why for key, why in after.slips.items() if why != before.slips.get(key) or _at(edited, key) != _at(old, key)
    ]


def _at(config_map: Object, key: str) -> str | None:
    return (config_map.get("data") or {}).get(key)
