# Run: shim dry-run --cluster rollout-warning.yaml -f rollout-warning.apply.yaml
# One apply changes the image and raises replicas from 2 to 3, on three nodes, one pod to a node.
apiVersion: v1
kind: Node
metadata:
  name: n0
  labels: {kubernetes.io/hostname: n0}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {kubernetes.io/hostname: n2}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-abc-0
  namespace: lab
  uid: web-abc-0
  creationTimestamp: '2026-01-01T00:00:33Z'
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: rs, controller: true}
  labels: {app: web, pod-template-hash: abc}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1'}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {app: web}
  nodeName: n0
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-abc-1
  namespace: lab
  uid: web-abc-1
  creationTimestamp: '2026-01-01T00:00:34Z'
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: rs, controller: true}
  labels: {app: web, pod-template-hash: abc}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1'}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {app: web}
  nodeName: n1
status: {phase: Running}
