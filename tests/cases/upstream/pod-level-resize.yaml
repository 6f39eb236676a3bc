# Kubernetes 1.36+, default gates. lab/resizing asked for less CPU and more memory; the kubelet deferred it and keeps 6 CPUs.
# Wanted: lab/new waits (6 + 4 > 8).
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Pod
metadata: {name: other, namespace: lab, uid: other}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {memory: 20Gi}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: resizing, namespace: lab, uid: resizing}
spec:
  schedulerName: shim-scheduler
  containers:
  - {name: main, image: 'app:1'}
  resources:
    requests: {cpu: '1', memory: 16Gi}
  nodeName: n1
status:
  phase: Running
  allocatedResources: {cpu: '6', memory: 4Gi}
  resources:
    requests: {cpu: '6', memory: 4Gi}
  conditions:
  - {type: PodResizePending, status: 'True', reason: Deferred}
---
apiVersion: v1
kind: Pod
metadata: {name: new, namespace: lab, uid: new}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4'}
