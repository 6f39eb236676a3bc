"""The verdict on an edit of a queue ConfigMap: the scheduler's own loader, on the maps as they would then be."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from shim.queues.configmaps import ConfigMapError, Settings, key_sources, merge_config_maps
from shim.queues.loading import load_queues
from shim.webhook.identity import RefusedError
from shim.webhook.kinds import Object


def review_config_map(edited: Object, current: Mapping[str, Object | None]) -> list[str]:
    """The warnings for its author. `current` has each of the release's maps by name, in their order.

    Anyone who reaches the port can ask, so the answer quotes only the edited map.
    """
    name = edited["metadata"].get("name")
    if name not in current:
        return []
    maps = {**current, name: edited}
    try:
        settings = merge_config_maps(*maps.values())
    except ConfigMapError as error:
        if (culprit := list(current)[error.index]) == name:
            raise RefusedError(str(error)) from None
        return [f"ConfigMap {culprit}: {error}"]
    holders = {key: list(maps)[index] for key, (index, _, _) in key_sources(*maps.values()).items()}

    def told(key: str, findings: Sequence[object], prefix: str = "") -> list[str]:
        if not findings or holders[key] == name:
            return [f"{prefix}{each}" for each in findings]
        return [f"ConfigMap {holders[key]} has a mistake; see `shim check`"]

    before, loaded, file = _settings(current), load_queues(settings.queues_text), settings.queues_key
    if loaded.errors and settings.queues_text != before.queues_text:
        raise RefusedError("\n".join([f"the scheduler would refuse {file}:", *told(file, loaded.errors)]))
    if slipped := _newly_slipped(settings, before, edited, current[name] or {}):
        raise RefusedError("\n".join(line for key in slipped for line in told(key, [settings.slips[key]])))
    # Errors that were there before must not block other edits, such as an upgrade of the chart.
    warnings = [line for key, why in settings.slips.items() for line in told(key, [why])]
    warnings += [why for key, why in settings.ignored.items() if holders[key] == name]
    warnings += told(file, (*loaded.errors, *(loaded.warnings if holders.get(file) == name else ())), f"{file}, ")
    return list(dict.fromkeys(warnings))


def _settings(maps: Mapping[str, Object | None]) -> Settings:
    with suppress(ConfigMapError):
        return merge_config_maps(*maps.values())
    return merge_config_maps()


def _newly_slipped(after: Settings, before: Settings, edited: Object, old: Object) -> list[str]:
    """To write again under a key that is not read counts as new."""
    return [
        key for key, why in after.slips.items() if why != before.slips.get(key) or _at(edited, key) != _at(old, key)
    ]


def _at(config_map: Object, key: str) -> str | None:
    return (config_map.get("data") or {}).get(key)
