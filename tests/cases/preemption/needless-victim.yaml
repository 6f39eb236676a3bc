# lab/owed goes to n2 and evicts only lab/gpu-job, which frees both the node and the parent's quota.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '4', memory: 32Gi, pods: '110', nvidia.com/gpu: '1'}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {kubernetes.io/hostname: n2}
status:
  allocatable: {cpu: '4', memory: 32Gi, pods: '110', nvidia.com/gpu: '1'}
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
        - name: org
          resources:
            max: {nvidia.com/gpu: 1}
          queues:
          - name: a
            resources:
              guaranteed: {nvidia.com/gpu: 1}
          - {name: b}
---
apiVersion: v1
kind: Pod
metadata:
  name: cpu-job
  namespace: lab
  uid: cpu-job
  creationTimestamp: '2026-01-01T00:00:08Z'
  labels: {queue: root.org.b, applicationId: cpu-job}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4'}
  priority: -1
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: gpu-job
  namespace: lab
  uid: gpu-job
  creationTimestamp: '2026-01-01T00:00:09Z'
  labels: {queue: root.org.b, applicationId: gpu-job}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4', nvidia.com/gpu: '1'}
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
  creationTimestamp: '2026-01-01T00:00:10Z'
  labels: {queue: root.org.a, applicationId: owed}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4', nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
