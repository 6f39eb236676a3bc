# lab/owed evicts lab/two-a and lab/two-b, which leaves root.b at its guarantee. No set with lab/three does.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110', nvidia.com/gpu: '7'}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {kubernetes.io/hostname: n2}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110', nvidia.com/gpu: '1'}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs, namespace: yunikorn}
data:
  queues.yaml: |
    partitions:
    - name: default
      queues:
      - name: root
        submitacl: '*'
        queues:
        - name: a
          resources:
            guaranteed: {nvidia.com/gpu: 4}
        - name: b
          resources:
            guaranteed: {nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Pod
metadata:
  name: two-a
  namespace: lab
  uid: two-a
  creationTimestamp: '2026-01-01T00:00:07Z'
  labels: {queue: root.b, applicationId: two-a}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T01:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: two-b
  namespace: lab
  uid: two-b
  creationTimestamp: '2026-01-01T00:00:08Z'
  labels: {queue: root.b, applicationId: two-b}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T02:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: three
  namespace: lab
  uid: three
  creationTimestamp: '2026-01-01T00:00:09Z'
  labels: {queue: root.b, applicationId: three}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '3'}
      limits: {nvidia.com/gpu: '3'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T03:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: one
  namespace: lab
  uid: one
  creationTimestamp: '2026-01-01T00:00:10Z'
  labels: {queue: root.b, applicationId: one}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
  nodeName: n2
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: owed
  namespace: lab
  uid: owed
  creationTimestamp: '2026-01-01T00:00:11Z'
  labels: {queue: root.a, applicationId: owed}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '4'}
      limits: {nvidia.com/gpu: '4'}
