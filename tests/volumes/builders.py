"""Storage objects that a real API server accepts, cut to the few fields that a case is about."""

from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.sandbox.objects import HOST, manifest, pod

DRIVER = "csi.example.com"
STORAGE = "storage.k8s.io/v1"
LOCAL, DYNAMIC = "local", "dynamic"
BIND_COMPLETED = {"pv.kubernetes.io/bind-completed": "yes"}


def storage_class(name, provisioner, **fields):
    defaults = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return manifest(STORAGE, "StorageClass", name, **defaults | fields)


def local_class():
    return storage_class(LOCAL, "kubernetes.io/no-provisioner")


def dynamic_class(*nodes):
    """It provisions for the nodes that are named, or else for all."""
    terms = [{"matchLabelExpressions": [{"key": HOST, "values": list(nodes)}]}] if nodes else []
    return storage_class(DYNAMIC, DRIVER, allowedTopologies=terms)


def claim(name, storage_class=LOCAL, size=1, *, mode="ReadWriteOnce", selected=None, **spec):
    spec |= {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": _gibibytes(size)}}
    notes = {SELECTED_NODE: selected} if selected else {}
    return manifest("v1", "PersistentVolumeClaim", name, namespace="default", annotations=notes, spec=spec)


def volume(name, *nodes, storage_class=LOCAL, size=1, key=HOST, mode="ReadWriteOnce", labels=None, **spec):
    """Available to the nodes whose label `key` has one of these values, or else to all."""
    spec |= {"storageClassName": storage_class, "accessModes": [mode], "capacity": _gibibytes(size)}
    if not spec.keys() & {"awsElasticBlockStore", "gcePersistentDisk"}:
        spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    if nodes:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(nodes)}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return manifest("v1", "PersistentVolume", name, labels=labels, spec=spec, status={"phase": "Available"})


def reference(name, **more):
    """A volume's `claimRef`."""
    return {"namespace": "default", "name": name, **more}


def bound(name, *nodes, mode="ReadWriteOnce", **spec):
    """A claim and its volume, which share the name."""
    wanted = claim(name, DYNAMIC, mode=mode, volumeName=name)
    wanted["metadata"]["annotations"] |= BIND_COMPLETED
    given = volume(name, *nodes, storage_class=DYNAMIC, mode=mode, claimRef=reference(name), **spec)
    return wanted, given | {"status": {"phase": "Bound"}}


def user(name, *claims, **fields):
    """A pod that mounts these claims."""
    volumes = [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": each}} for i, each in enumerate(claims)]
    return pod(name, volumes=volumes, **fields)


def ephemeral_user(name, storage_class=LOCAL, **fields):
    """Its claim is `<name>-scratch`."""
    source = {"volumeClaimTemplate": {"spec": claim("", storage_class)["spec"]}}
    return pod(name, volumes=[{"name": "scratch", "ephemeral": source}], **fields)


def csi_node(name, limit, driver=DRIVER, annotations=None):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return manifest(STORAGE, "CSINode", name, annotations=annotations, spec={"drivers": drivers})


def csi_driver(publishes_capacity=True):
    return manifest(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": publishes_capacity})


def capacity(name, node, size, **fields):
    fields |= {"storageClassName": DYNAMIC, "nodeTopology": {"matchLabels": {HOST: node}}, "capacity": f"{size}Gi"}
    return manifest(STORAGE, "CSIStorageCapacity", name, namespace="default", **fields)


def attachment(volume_name, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return manifest(STORAGE, "VolumeAttachment", f"{volume_name}-{node}", spec=spec)


def _gibibytes(size):
    return {"storage": f"{size}Gi"}
