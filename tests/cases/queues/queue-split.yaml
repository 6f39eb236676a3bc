apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '32', memory: 32Gi, pods: '110'}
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
        - name: team
          resources:
            max: {vcore: 8}
          queues:
          - {name: dev}
          - {name: prod}
---
apiVersion: v1
kind: Pod
metadata:
  name: old
  namespace: lab
  uid: old
  creationTimestamp: '2026-01-01T00:00:14Z'
  labels: {queue: root.team, applicationId: old}
  annotations: {shim-scheduler/queue: root.team}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: new
  namespace: lab
  uid: new
  creationTimestamp: '2026-01-01T00:00:15Z'
  labels: {queue: root.team.dev, applicationId: new}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
