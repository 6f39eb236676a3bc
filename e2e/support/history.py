"""Every change to some kinds, so that a check sees the cluster as it was after each bind."""

import threading
from collections import defaultdict

from e2e.support.waiting import wait_for


def _version(obj):
    """All of a sandbox's objects share one etcd, so versions give the order of writes."""
    return int(obj["metadata"]["resourceVersion"])


class Moment:
    """The objects at one time. The checks take it in place of the API."""

    def __init__(self):
        self._objects = defaultdict(dict)

    def list(self, kind):
        return list(self._objects[kind].values())

    def apply(self, event):
        """Returns the object as it was before."""
        obj = event["object"]
        objects, uid = self._objects[obj["kind"]], obj["metadata"]["uid"]
        before = objects.get(uid)
        if event["type"] == "DELETED":
            objects.pop(uid, None)
        else:
            objects[uid] = obj
        return before


class History:
    """A context manager. It knows only the objects that are written after it is entered."""

    def __init__(self, api, kinds):
        self._api, self._kinds, self._events = api, kinds, []
        self.now = Moment()
        """Each kind lags a little, by a time of its own."""

    def __enter__(self):
        version = self._api.json("GET", "/api/v1/namespaces?limit=1")["metadata"]["resourceVersion"]
        self._watches = [self._api.watch(kind, resourceVersion=version) for kind in self._kinds]
        for watch in self._watches:
            threading.Thread(target=self._record, args=[watch], daemon=True).start()
        return self

    def __exit__(self, *_):
        for watch in self._watches:
            watch.close()

    def after_each_bind(self):
        """The pod and the cluster, for all binds so far. The same Moment moves on from one to the next."""
        last = max(map(_version, self._api.list("Pod")))
        latest = {_version(each) for kind in self._kinds for each in self._api.list(kind)}
        wait_for(lambda: latest <= {_version(event["object"]) for event in self._events}, what="the history's watches")
        moment = Moment()
        for event in sorted(self._events, key=lambda event: _version(event["object"])):
            if _version(obj := event["object"]) > last:
                return
            before = moment.apply(event)
            if obj["kind"] == "Pod" and before and obj["spec"].get("nodeName") != before["spec"].get("nodeName"):
                yield obj, moment

    def _record(self, watch):
        for event in watch:
            self.now.apply(event)
            self._events.append(event)
