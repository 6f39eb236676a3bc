# lab/owed evicts one big pod, which leaves root.b at its guarantee. lab/small stays, although its priority is lower.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110', nvidia.com/gpu: '9'}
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
            guaranteed: {nvidia.com/gpu: 5}
---
apiVersion: v1
kind: Pod
metadata:
  name: small
  namespace: lab
  uid: small
  creationTimestamp: '2026-01-01T00:00:00Z'
  labels: {queue: root.b, applicationId: small}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
  priority: -1
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: big-1
  namespace: lab
  uid: big-1
  creationTimestamp: '2026-01-01T00:00:01Z'
  labels: {queue: root.b, applicationId: big-1}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '4'}
      limits: {nvidia.com/gpu: '4'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: big-2
  namespace: lab
  uid: big-2
  creationTimestamp: '2026-01-01T00:00:02Z'
  labels: {queue: root.b, applicationId: big-2}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '4'}
      limits: {nvidia.com/gpu: '4'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: owed
  namespace: lab
  uid: owed
  creationTimestamp: '2026-01-01T00:00:03Z'
  labels: {queue: root.a, applicationId: owed}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '4'}
      limits: {nvidia.com/gpu: '4'}
