# With --node-selector pool=batch, lab/next waits. An autoscaler sees it fit on general-1, and its message says so.
apiVersion: v1
kind: Node
metadata:
  name: batch-1
  labels: {kubernetes.io/hostname: batch-1, pool: batch}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
spec:
  taints:
  - {key: pool, value: batch, effect: NoSchedule}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {kubernetes.io/hostname: general-1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Pod
metadata: {name: busy, namespace: lab, uid: busy}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '8'}
  tolerations:
  - {key: pool, value: batch, effect: NoSchedule}
  nodeName: batch-1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: next, namespace: lab, uid: next}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4'}
  tolerations:
  - {key: pool, value: batch, effect: NoSchedule}
