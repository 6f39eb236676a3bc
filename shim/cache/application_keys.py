"""Which application a pod is in. Anybody can write any id, so an id alone joins a pod to nobody else's."""

from functools import lru_cache
from sys import intern

from shim.cache.application import GENERATED, QUEUE_ACCOUNT, SHARE_OF, App, is_generated
from shim.cache.pod_info import BOUND, NOMINATED, WAITING, PodInfo
from shim.cache.quota_usage import QuotaUsage
from shim.cache.state import Ownership, State
from shim.model.membership import NOBODY, Membership, as_service_account
from shim.model.pod import Pod
from shim.queues.placement import may_submit

_GENERATED_UNIQUE = "-uniqueautogen"
_OF_USER = " user="


def app_key(state: State, pod: Pod) -> str:
    """`namespace/id` for the first to use an id, and with ` user=NAME` for each other user."""
    key, apps = intern(f"{pod.namespace}/{_app_id(pod, state.ownership)}"), state.quotas.apps
    if is_generated(key):
        return key
    if (old := state.pods.get(pod.uid)) and old.app.partition(_OF_USER)[0] == key:
        return old.app
    driver = state.pods.get(pod.owner.uid) if pod.owner else None
    if driver and driver.app.partition(_OF_USER)[0] == key and may_join(state.quotas, apps[driver.app], pod):
        return driver.app
    if (own := key + _OF_USER + pod.membership.user) in apps:
        return intern(own)
    if (app := apps.get(key)) is None or _is_left_by_yunikorn(pod) or _is_left_by_yunikorn(app.origin):
        return key
    return key if may_join(state.quotas, app, pod) or _has_created(pod, app.origin) else intern(own)


def misplaced_children(state: State, driver: PodInfo) -> list[Pod]:
    """The pods that it created and that were listed before it, if they were taken for another user's."""
    if not (uids := state.children.get(driver.pod.uid)):
        return []
    key = driver.app.partition(_OF_USER)[0]
    strays = (each for uid in uids if (each := state.pods[uid]).app != driver.app)
    untouched = (e for e in strays if e.status in (WAITING, NOMINATED, BOUND) and not (e.evicting or e.vacancy))
    return [each.pod for each in untouched if each.app.partition(_OF_USER)[0] == key]


def may_join(quotas: QuotaUsage, app: App, pod: Pod) -> bool:
    """A pod runs on its application's ACL and limits.

    So another user's must be one that the first pod has created, as a Spark driver does its executors. Or it gains
    nothing, and no webhook has told the two apart: a launcher and its workers may run as different service accounts.
    """
    who, first, path = pod.membership, app.origin.membership, app.queue.path
    if who.user in (first.user, _account(app.origin)):
        return True
    own = tuple(limit for limit in app.limits if limit.account not in (QUEUE_ACCOUNT, SHARE_OF + first.user))
    return (
        (who.claimed is not None or NOBODY in (who.user, first.user))
        and who.queue in ("", first.queue)
        and may_submit(quotas.config, path, who.user, who.groups)
        and quotas.config.limits(path, who.user, who.groups, who.claimed) == own
    )


def _has_created(driver: Pod, pod: Pod) -> bool:
    """Lists come in name order, so a running driver may be seen after its executors."""
    owns = pod.owner.uid == driver.uid if pod.owner else driver.created <= pod.created
    return bool(driver.node) and owns and pod.membership.user == _account(driver)


def _is_left_by_yunikorn(pod: Pod) -> bool:
    """Its placeholders do not name their user."""
    who = pod.membership
    return who.placeholder and not who.placeholder_of and (who.claimed or (who.user,))[0] == NOBODY


def _account(pod: Pod) -> str:
    return as_service_account(pod.membership, pod.namespace, pod.service_account).user


def _app_id(pod: Pod, ownership: Ownership) -> str:
    who = pod.membership
    given = who.app_id.replace(_OF_USER, "_user=")
    if ownership.app_per_owner and (not given or given.endswith((GENERATED, _GENERATED_UNIQUE))):
        if who.placeholder and who.placeholder_of:
            return who.placeholder_of.partition(" ")[0]
        owner = pod.owner or pod
        return f"{owner.name}-{owner.uid}"
    if given.endswith(_GENERATED_UNIQUE):
        return f"{given.removesuffix(_GENERATED_UNIQUE)}-{pod.uid}"
    if not given and ownership.unique_app_ids:
        return f"{pod.namespace[:26]}-{pod.uid}"
    return _shared_key(pod.namespace, who) if not given or given.endswith(GENERATED) else given


@lru_cache(maxsize=2048)
def _shared_key(namespace: str, membership: Membership) -> str:
    """Unrelated pods share a generated id. Each still gets the queue that it asks for, as the user that it is."""
    parts = [membership.app_id or f"yunikorn-{namespace}{GENERATED}"]
    parts += [f"queue={membership.queue}"] if membership.queue else []
    parts += [f"user={membership.user}"] if membership.user != NOBODY else []
    parts += [f"claims={membership.claimed[0]}"] if membership.claimed and membership.claimed[0] != NOBODY else []
    return " ".join(part.replace(" ", "_") for part in parts)
