# A drain of n1 moves lab/web-abc-0, which is unready under a budget with AlwaysAllow.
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: lab}
spec:
  selector:
    matchLabels: {app: web}
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 1, expectedPods: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-abc-0
  namespace: lab
  uid: web-abc-0
  creationTimestamp: '2026-01-01T00:00:26Z'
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
  nodeName: n1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'False'}
