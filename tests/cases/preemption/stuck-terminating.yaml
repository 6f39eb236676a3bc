# lab/stuck is long past its deletion time, so nobody waits for it: lab/urgent goes to n2 and evicts lab/low.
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
metadata: {name: stuck, namespace: lab, uid: stuck, creationTimestamp: '2026-01-01T00:00:27Z', deletionTimestamp: '2026-01-01T02:00:00Z',
  deletionGracePeriodSeconds: 30}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  priority: 100
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: low, namespace: lab, uid: low, creationTimestamp: '2026-01-01T00:00:28Z'}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  priority: 0
  nodeName: n2
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: urgent, namespace: lab, uid: urgent, creationTimestamp: '2026-01-01T00:00:29Z'}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  priority: 1000
