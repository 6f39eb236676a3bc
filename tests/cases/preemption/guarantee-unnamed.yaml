# root.etl's guarantee of CPU and memory does not protect its GPUs: lab/train-0 evicts one of its pods.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '32', memory: 128Gi, pods: '110', nvidia.com/gpu: '2'}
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
        - name: train
          resources:
            guaranteed: {nvidia.com/gpu: 1}
        - name: etl
          resources:
            guaranteed: {vcore: 16, memory: 64Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-0
  namespace: lab
  uid: etl-0
  creationTimestamp: '2026-01-01T00:00:42Z'
  labels: {queue: root.etl, applicationId: etl-0}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', memory: 1Gi, nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-1
  namespace: lab
  uid: etl-1
  creationTimestamp: '2026-01-01T00:00:43Z'
  labels: {queue: root.etl, applicationId: etl-1}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', memory: 1Gi, nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: lab
  uid: train-0
  creationTimestamp: '2026-01-01T00:00:44Z'
  labels: {queue: root.train, applicationId: train-0}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', memory: 1Gi, nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
