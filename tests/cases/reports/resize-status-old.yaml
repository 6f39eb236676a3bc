# Run: shim dry-run --cluster resize-status-old.yaml
# Kubernetes 1.30 to 1.32 with the resize gate on: the refusal is in status.resize.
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
metadata: {name: resized, namespace: lab, uid: resized, creationTimestamp: '2026-01-01T00:00:45Z'}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '100'}
  nodeName: n1
status:
  phase: Running
  resize: Infeasible
  containerStatuses:
  - name: main
    allocatedResources: {cpu: '2'}
    resources:
      requests: {cpu: '2'}
---
apiVersion: v1
kind: Pod
metadata: {name: new, namespace: lab, uid: new, creationTimestamp: '2026-01-01T00:00:46Z'}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '4'}
