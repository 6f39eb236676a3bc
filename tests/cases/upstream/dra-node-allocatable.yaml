# Kubernetes 1.37 with DRANodeAllocatableResources. A claim gives lab/holder 6 CPUs of the node.
# Wanted: lab/new waits.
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
metadata: {name: holder, namespace: lab, uid: holder}
spec:
  schedulerName: default-scheduler
  containers:
  - {name: main, image: 'app:1'}
  resourceClaims:
  - {name: cpus, resourceClaimName: cpus}
  nodeName: n1
status:
  phase: Running
  nodeAllocatableResourceClaimStatuses:
  - resourceClaimName: cpus
    containers: [main]
    mapping:
    - {name: cpu, quantity: '6'}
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
