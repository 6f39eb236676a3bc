"""The pod fields that the scheduler does not read, and why that is harmless. A release that adds one fails a test."""

from shim.model.pod import WIRE_POD
from shim.offline.reading.shapes import ListOf, Record, shape_of

HARMLESS = {
    "bookkeeping": {
        "Pod": "apiVersion kind",
        "ObjectMeta": "finalizers generateName generation managedFields resourceVersion selfLink",
        "OwnerReference": "blockOwnerDeletion",
        "PodCondition": "lastProbeTime observedGeneration",
        "NodeAllocatableResourceClaimStatus": "resourceClaimName",
    },
    "the API server copies its meaning into a field that is read": {
        "PodSpec": "runtimeClassName serviceAccount",
        "PodAffinityTerm": "matchLabelKeys mismatchLabelKeys",
        "ContainerPort": "containerPort",
    },
    "the claim that it makes or names is read instead": {
        "EphemeralVolumeSource": "volumeClaimTemplate",
        "PersistentVolumeClaimVolumeSource": "readOnly",
    },
    "only a server without resource.k8s.io/v1 has it, and there a pod with claims waits": {
        "PodResourceClaim": "source",
    },
    "it tells the kubelet which container gets a claim's devices": {
        "ResourceRequirements": "claims",
        "PodStatus": "extendedResourceClaimStatus",
    },
    "it says how the pod runs or ends, and kube-scheduler does not read it either": {
        "PodSpec": """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
            ephemeralContainers evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride os
            readinessGates securityContext setHostnameAsFQDN shareProcessNamespace subdomain""",
        "Container": """args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
            securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
            volumeDevices workingDir""",
        "ContainerPort": "name",
        "ContainerRestartRule": "exitCodes",
        "Toleration": "tolerationSeconds",
        "VolumeMount": "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr",
    },
    "such a volume fits any node": {
        "Volume": """azureFile cephfs configMap csi downwardAPI emptyDir fc flexVolume flocker gitRepo glusterfs
            hostPath image nfs photonPersistentDisk projected quobyte scaleIO secret storageos vsphereVolume""",
    },
    "it does not change which disk is meant": {
        "AWSElasticBlockStoreVolumeSource": "fsType partition",
        "AzureDiskVolumeSource": "cachingMode diskName fsType kind",
        "CinderVolumeSource": "fsType secretRef",
        "GCEPersistentDiskVolumeSource": "fsType partition",
        "ISCSIVolumeSource": """chapAuthDiscovery chapAuthSession fsType initiatorName iscsiInterface lun portals
            secretRef targetPortal""",
        "PortworxVolumeSource": "fsType",
        "RBDVolumeSource": "fsType keyring secretRef user",
    },
    "it reports on a running pod, and takes no room": {
        "PodStatus": """ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass
            reason volumeHealth""",
        "ContainerStatus": """allocatedResourcesStatus containerID image imageID lastState ready restartCount started
            state stopSignal user volumeMounts""",
    },
}
_LISTED = {f"{kind}.{name}" for kinds in HARMLESS.values() for kind in kinds for name in kinds[kind].split()}


def unjudged_fields(fields_of):
    """Those that are neither read nor listed. `fields_of` gives a type's fields, each with the name of its own type."""

    def unread(kind, shape):
        for name, inner_kind in fields_of(kind).items():
            inner = shape.fields.get(name)
            inner = inner.item if isinstance(inner, ListOf) else inner
            if inner is None:
                yield f"{kind}.{name}"
            elif isinstance(inner, Record) and inner_kind:
                yield from unread(inner_kind, inner)

    return sorted(set(unread("Pod", shape_of(WIRE_POD))) - _LISTED)
