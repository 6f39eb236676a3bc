"""What the ConfigMaps' settings mean for the cache and the plugins. The scheduler and a dry run read them alike."""

from collections.abc import Iterable

from msgspec.structs import replace

from shim.cache.state import Ownership
from shim.framework.profile import Profile
from shim.framework.settings import PlaceholderStyle, Settings
from shim.plugins.registry import new_profile
from shim.queues import configmaps


def ownership_from(names: Iterable[str], given: configmaps.Settings, trust_user_info: bool = True) -> Ownership:
    trusts = trust_user_info or given.bypass_auth
    return Ownership(
        frozenset(names),
        given.generate_unique_app_id,
        not given.disable_gang_scheduling,
        given.application_per_owner,
        trusts,
    )


def profile_from(flags: Settings, given: configmaps.Settings) -> Profile:
    image = given.placeholder_image or PlaceholderStyle().image
    style = PlaceholderStyle(image, given.placeholder_user, given.placeholder_group, given.placeholder_fs_group)
    return new_profile(replace(flags, placeholders=style))
