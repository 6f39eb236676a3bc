"""Clusters that test volume binding, zones, attach limits and storage capacity."""

from typing import Any

from e2e.record.parity.draft import (
    RACK,
    ZONES,
    Draft,
    expression,
    neighbours,
    node_selector,
    set_owner,
    start_deleting,
    uid_of,
)
from shim.sandbox.objects import HOST, ZONE, Object

REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
BLOCK, POOL, SHARE = "block.csi.example.com", "pool.csi.example.com", "share.csi.example.com"
RWO, RWX, RWOP = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"
SIZES = (1, 2, 5, 10, 20, 40)


def add_storage(d: Draft) -> None:
    def add_class(name: str, provisioner: str, mode: str = "WaitForFirstConsumer", **fields: Any) -> None:
        d.add("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)

    terms = [[{"key": ZONE, "values": d.some(ZONES, 1, 2)}]]
    terms += [[{"key": RACK, "values": ["r1"]}, {"key": REGION, "values": ["east"]}]] * d.chance(0.6)
    add_class("instant", BLOCK, "Immediate")
    add_class("local", "kubernetes.io/no-provisioner")
    add_class("zonal", BLOCK, allowedTopologies=[{"matchLabelExpressions": term} for term in terms])
    add_class("pooled", POOL)
    add_class("shared", SHARE)
    d.add("CSIDriver", BLOCK, spec={"storageCapacity": False})
    d.add("CSIDriver", POOL, spec={"storageCapacity": True})
    places: list[Object | None] = [{"matchLabels": {HOST: name}} for name in d.nodes if d.chance(0.6)]
    places += [{"matchExpressions": [expression(ZONE, "In", d.choice(ZONES))]}, None, *[{}] * d.chance(0.2)]
    for i, place in enumerate(places):
        sizes: Object = d.labels({"capacity": (0.9, [f"{n}Gi" for n in SIZES])})
        sizes |= d.labels({"maximumVolumeSize": (0.3, ("2Gi", "20Gi"))})
        owner = d.weighted({"pooled": 9, "zonal": 1})
        d.add("CSIStorageCapacity", f"room-{i + 1}", "data", storageClassName=owner, nodeTopology=place, **sizes)
    for name in d.nodes:
        drivers: list[Object] = [{"name": driver, "nodeID": name} for driver in (BLOCK, POOL, SHARE) if d.chance(0.9)]
        for driver in drivers:
            if d.chance(0.85):
                driver["allocatable"] = {"count": d.weighted({0: 1, 1: 2, 2: 4, 3: 4, 4: 3, 5: 2, 16: 2})}
        if d.chance(0.9):
            d.add("CSINode", name, spec={"drivers": drivers})


def volume_affinity(d: Draft) -> Object:
    in_zones = expression(ZONE, "In", *d.some(ZONES, 1, 2))
    on_hosts = expression(HOST, "In", *d.some(list(d.nodes), 1, 3))
    selectors = [
        node_selector(in_zones),
        node_selector(on_hosts),
        node_selector(in_zones, expression(RACK, "NotIn", "r1")),
        {"nodeSelectorTerms": [{"matchExpressions": [in_zones]}, {"matchExpressions": [on_hosts]}]},
        node_selector(expression("metadata.name", "In", d.node_name()), field="matchFields"),
    ]
    return {"required": d.choices(selectors, [8, 5, 2, 2, 1])[0]}


def add_volume(d: Draft, storage_class: str, size: str, modes: list[str], phase: str) -> Object:
    name = f"pv-{1 + sum(obj['kind'] == 'PersistentVolume' for obj in d.objects)}"
    spec: Object = {"storageClassName": storage_class, "capacity": {"storage": size}, "accessModes": modes}
    if storage_class == "local":
        affinity = {"required": node_selector(expression(HOST, "In", d.node_name()))}
        spec |= {"local": {"path": f"/mnt/{name}"}, "nodeAffinity": affinity}
    else:
        spec["csi"] = {"driver": {"pooled": POOL, "shared": SHARE}.get(storage_class, BLOCK), "volumeHandle": name}
        if d.chance(0.45):
            spec["nodeAffinity"] = volume_affinity(d)
    return d.add("PersistentVolume", name, spec=spec, status={"phase": phase})


def reserve(volume: Object, claim: Object, uid: str) -> None:
    meta = claim["metadata"]
    volume["spec"]["claimRef"] = {"namespace": meta["namespace"], "name": meta["name"], "uid": uid}


def add_free_volumes(d: Draft) -> None:
    """No two have one size: kube-scheduler breaks such a tie at random, which can decide a pod's next claim."""
    for size in d.sample(range(1, 41), d.randint(14, 22)):
        modes = d.choice([[RWO], [RWO], [RWO, RWX], [RWO, RWX], [RWX]])
        phase = d.weighted({"Available": 14, "Released": 1, "Pending": 1})
        volume = add_volume(d, d.weighted({"local": 8, "zonal": 1, "pooled": 1}), f"{size}Gi", modes, phase)
        volume["metadata"]["labels"] = d.labels({"speed": (0.8, ("fast", "slow")), ZONE: (0.15, ZONES)})
        volume["spec"]["volumeMode"] = d.weighted({"Filesystem": 6, "Block": 1})
        if d.chance(0.1):
            start_deleting(volume)
        elif d.chance(0.08):
            volume["spec"]["claimRef"] = {"namespace": "shop", "name": "absent"}


def bind(d: Draft, claim: Object) -> Object:
    spec = claim["spec"]
    size = spec["resources"]["requests"]["storage"]
    volume = add_volume(d, spec["storageClassName"], size, spec["accessModes"], "Bound")
    reserve(volume, claim, uid_of(claim))
    if d.chance(0.4):
        key = d.choice([ZONE, ZONE, OLD_ZONE, REGION])
        volume["metadata"]["labels"][key] = "east" if key == REGION else "__".join(d.some(ZONES, 1, 2))
    spec["volumeName"] = volume["metadata"]["name"]
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    claim["status"] = {"phase": "Bound"}
    return volume


def leave_waiting(d: Draft, claim: Object) -> None:
    spec = claim["spec"]
    spec["storageClassName"] = d.weighted({"local": 5, "zonal": 3, "pooled": 4, "shared": 1})
    spec["volumeMode"] = d.weighted({"Filesystem": 10, "Block": 1})
    twist = d.weighted({"none": 12, "selector": 3, "selected": 2, "reserved": 4, "annotated": 1})
    if twist == "selector":
        spec["selector"] = {"matchExpressions": [expression("speed", d.choice(["In", "NotIn"]), "fast")]}
    elif twist == "selected":
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": d.node_name()}
    elif twist == "annotated":  # the old annotation outranks the field
        claim["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": spec.pop("storageClassName")}
    elif twist == "reserved":
        size = f"{d.randint(4, 40) * 1024 + len(d.objects)}Mi"
        volume = add_volume(d, spec["storageClassName"], size, [RWO], d.choice(["Available", "Pending"]))
        reserve(volume, claim, d.choice(["", uid_of(claim), "an-earlier-claim"]))


def spoil(d: Draft, claim: Object) -> None:
    fault = d.choice(["immediate", "missing", "deleting", "lost", "no volume", "half bound"])
    if fault == "immediate":
        claim["spec"]["storageClassName"] = d.choice(["instant", "absent", ""])
    elif fault == "missing":
        d.objects.remove(claim)
    elif fault == "no volume":
        d.objects.remove(bind(d, claim))
        claim["spec"]["volumeName"] = "pv-gone"
    else:
        bind(d, claim)
        if fault == "deleting":
            start_deleting(claim)
        elif fault == "lost":
            claim["status"] = {"phase": "Lost"}
        else:
            del claim["metadata"]["annotations"]


def mount_claim(d: Draft, obj: Object, state: str) -> None:
    """Give the pod a claim that is "bound", "waiting" for a first consumer, "faulty", or "reused" from another pod."""
    volumes = obj["spec"].setdefault("volumes", [])
    name, prefix = f"v{len(volumes)}", f"{obj['metadata']['name']}-"
    others = [c for c in neighbours(d, "PersistentVolumeClaim", obj) if not c["metadata"]["name"].startswith(prefix)]
    if state == "reused" and others:
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": d.choice(others)["metadata"]["name"]}})
        return
    spec = {
        "storageClassName": d.weighted({"instant": 5, "zonal": 3, "pooled": 2, "shared": 1, "local": 1}),
        "accessModes": [d.weighted({RWO: 12, RWX: 3, RWOP: 1 if state == "waiting" else 3})],
        "resources": {"requests": {"storage": f"{d.choice(SIZES[:-1])}Gi"}},
    }
    claim = d.add("PersistentVolumeClaim", prefix + name, obj["metadata"]["namespace"], spec=dict(spec))
    if d.chance(0.45 if state == "faulty" else 0.2):
        volumes.append({"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}})
        if not prefix.startswith("probe") or d.chance(0.97):  # on a bound pod, a foreign claim is a scheduler error
            set_owner(claim, obj)
    else:
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": prefix + name}})
    {"waiting": leave_waiting, "faulty": spoil}.get(state, bind)(d, claim)


def mount_disk(d: Draft, obj: Object) -> None:
    sources: list[tuple[str, Object]] = [
        ("gcePersistentDisk", {"pdName": "disk"}),
        ("awsElasticBlockStore", {"volumeID": "disk"}),
        ("iscsi", {"targetPortal": f"192.0.2.{d.randint(1, 2)}", "iqn": "iqn.2020-01.com.example:disk", "lun": 0}),
    ]
    kind, source = d.choice(sources)
    obj["spec"].setdefault("volumes", []).append({"name": "disk", kind: {**source, "readOnly": d.chance(0.6)}})


def add_attachments(d: Draft) -> None:
    attachable = [obj for obj in d.objects if obj["kind"] == "PersistentVolume" and "csi" in obj["spec"]]
    homes = {obj["metadata"]["name"]: obj["spec"].get("nodeName") for obj in d.objects if obj["kind"] == "Pod"}
    for i, volume in enumerate(d.some(attachable, 4, 10)):  # some are in use there, some left behind
        home = homes.get(volume["spec"].get("claimRef", {}).get("name", "").rpartition("-")[0])
        spec = {"attacher": volume["spec"]["csi"]["driver"], "nodeName": home or d.node_name()}
        spec["source"] = {"persistentVolumeName": volume["metadata"]["name"]}
        d.add("VolumeAttachment", f"attachment-{i + 1}", spec=spec, status={"attached": d.chance(0.8)})


def volumes_family(d: Draft) -> None:
    for each in d.add_nodes({ZONE: (0.85, ZONES), RACK: (0.8, ("r1", "r2"))}):
        labels = each["metadata"]["labels"]
        regions = ("east", "east", "west")
        labels |= d.labels({REGION: (0.85 if ZONE in labels else 0.3, regions), OLD_ZONE: (0.1, ZONES)})
    add_storage(d)
    add_free_volumes(d)
    for resident in d.add_residents(most=38):
        for _ in range(d.choice([0, 1, 1, 1, 2])):
            mount_claim(d, resident, d.weighted({"bound": 14, "reused": 3, "waiting": 2, "faulty": 1}))
        if d.chance(0.25):
            mount_disk(d, resident)
    for probe in d.add_probes():
        for _ in range(d.weighted({1: 13, 2: 6, 3: 1})):
            mount_claim(d, probe, d.weighted({"bound": 9, "reused": 6, "waiting": 12, "faulty": 1}))
        if d.chance(0.12):
            mount_disk(d, probe)
        if d.chance(0.08):
            probe["spec"]["nodeSelector"] = {RACK: "r1"}
    exclusive = [c for c in d.objects if c["kind"] == "PersistentVolumeClaim" and RWOP in c["spec"]["accessModes"]]
    for i, claim in enumerate(d.some([c for c in exclusive if "ownerReferences" in c["metadata"]], 1, 2)):
        volume = {"name": "v0", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
        borrower = d.add_pod(f"borrower-{i + 1}", nodeName=d.node_name(), volumes=[volume])  # of an ephemeral claim
        borrower["metadata"]["namespace"] = claim["metadata"]["namespace"]
    add_attachments(d)
