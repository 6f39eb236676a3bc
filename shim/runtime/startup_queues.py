"""The queues and settings that a scheduler starts with. `shim run` and the commands that foretell it share this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shim.model.errors import UserError
from shim.queues.configmaps import Settings, merge_config_maps
from shim.queues.loading import NO_QUEUES, Loaded
from shim.queues.tree import QueueConfig
from shim.runtime.queue_file import describe, load_file, load_merged

_YUNIKORN = "yunikorn"


@dataclass(frozen=True)
class InForce:
    queues: QueueConfig
    settings: Settings
    queue_slips: tuple[str, ...] = ()
    """Limits and protections whose meaning is not plain. `queues` has their protective reading."""
    warnings: tuple[str, ...] = ()
    missing: str = ""
    """Where no queues were found, if nobody asked for none."""
    refusal: str = ""
    """Why `queues` are the last good ones, and not those that are written now."""

    @property
    def slips(self) -> tuple[str, ...]:
        settings = self.settings
        return (*self.queue_slips, *(why for key, why in settings.slips.items() if key not in settings.misplaced))

    def refuse_as_edit(self) -> None:
        """For queues that are only proposed, and so need no protective reading."""
        if self.queue_slips:
            raise UserError(first_of_many(self.queue_slips))
        if self.refusal:
            raise UserError(self.refusal)


def read_configuration(
    config_maps: Sequence[Mapping[str, Any] | None],
    file: Path | None,
    scheduler_names: Collection[str],
    held_in: str = "",
    last_settings: Settings | None = None,
    last_queues: QueueConfig | None = None,
    last_unreadable: bool = False,
) -> InForce:
    """Raises a UserError if no scheduler could start. `held_in` goes before the ConfigMaps' key in findings.

    Queues that are bad or missing leave `last_queues` in force, if somebody wrote those. If they are missing and the
    last good ones cannot be read, nobody knows what was guaranteed.
    """
    try:
        settings = merge_config_maps(*config_maps, with_queues=not file, last_good=last_settings)
        found = _read_queues(settings, file, scheduler_names, held_in)
        if found.missing and last_unreadable:
            slip = f"{found.missing}, and the last good queues cannot be read; write the queues there, or `{NO_QUEUES}`"
            found = replace(found, queues=found.queues.evicting_nobody(), queue_slips=(*found.queue_slips, slip))
        if last_queues and not last_queues.built_in:
            found.refuse_as_edit()
            if found.missing:
                raise UserError(f"{found.missing}; to have no queues, write `{NO_QUEUES}` there")
        return found
    except UserError as error:
        if not last_queues or last_queues.built_in:
            raise
        settings = merge_config_maps(*config_maps, with_queues=False, last_good=last_settings)
        return InForce(last_queues, settings, warnings=settings.warnings, refusal=str(error))


def _read_queues(settings: Settings, file: Path | None, scheduler_names: Collection[str], held_in: str) -> InForce:
    loaded = load_file(file) if file else load_merged(settings)
    name = file or held_in + settings.queues_key
    if loaded.config is None:
        raise UserError(first_of_many(describe(name, Loaded(None, loaded.faults))))
    queues = loaded.config
    if not queues.custom and _YUNIKORN in scheduler_names:  # its built-in file, under which priority evicts nobody
        queues = replace(queues, custom=True)
    return InForce(
        queues,
        settings,
        queue_slips=(*(settings.slips[key] for key in settings.misplaced), *describe(name, Loaded(None, loaded.slips))),
        warnings=(*settings.warnings, *describe(name, Loaded(None, warnings=loaded.warnings))),
        missing="" if loaded.config.custom or loaded.asks_for_none else f"{name} is missing or empty",
    )


def first_of_many(errors: Sequence[str]) -> str:
    return errors[0] + (f" (and {len(errors) - 1} more; see `shim check`)" if errors[1:] else "")
