# lab/urgent evicts lab/crashing, which is unready under a budget with AlwaysAllow.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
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
  name: crashing
  namespace: lab
  uid: crashing
  creationTimestamp: '2026-01-01T00:00:20Z'
  labels: {app: web}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  priority: 0
  nodeName: n1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'False'}
---
apiVersion: v1
kind: Pod
metadata: {name: urgent, namespace: lab, uid: urgent, creationTimestamp: '2026-01-01T00:00:21Z'}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4'}
  priority: 1000
