# Only GPUs are short. root.a is over its guarantee of CPU and under that of GPUs, so lab/a-gpu stays.
# lab/new evicts lab/c-gpu, whose queue has no guarantee.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '64', memory: 32Gi, pods: '110', nvidia.com/gpu: '4'}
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
            guaranteed: {vcore: 4, nvidia.com/gpu: 2}
        - name: b
          resources:
            guaranteed: {nvidia.com/gpu: 2}
        - {name: c}
---
apiVersion: v1
kind: Pod
metadata:
  name: a-cpu
  namespace: lab
  uid: a-cpu
  creationTimestamp: '2026-01-01T00:00:00Z'
  labels: {queue: root.a, applicationId: a-cpu}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '6'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T01:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: c-gpu
  namespace: lab
  uid: c-gpu
  creationTimestamp: '2026-01-01T00:00:01Z'
  labels: {queue: root.c, applicationId: c-gpu}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {nvidia.com/gpu: '3'}
      limits: {nvidia.com/gpu: '3'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T01:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: a-gpu
  namespace: lab
  uid: a-gpu
  creationTimestamp: '2026-01-01T00:00:02Z'
  labels: {queue: root.a, applicationId: a-gpu}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
  nodeName: n1
status: {phase: Running, startTime: '2026-01-01T02:00:00Z'}
---
apiVersion: v1
kind: Pod
metadata:
  name: new
  namespace: lab
  uid: new
  creationTimestamp: '2026-01-01T00:00:03Z'
  labels: {queue: root.b, applicationId: new}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
