"""What the command line says about one release of the webhook."""

from dataclasses import dataclass

from shim.model.selectors import EVERYTHING, Selector


@dataclass(frozen=True, slots=True)
class Options:
    name: str
    """Of the Secret and of both webhook configurations."""
    namespace: str
    scheduler_names: tuple[str, ...]
    """Pods are routed to the first."""
    config_maps: tuple[str, ...]
    trusted_users: tuple[str, ...] = ()
    node_pool: Selector = EVERYTHING
