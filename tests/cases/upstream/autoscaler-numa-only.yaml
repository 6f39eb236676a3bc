# lab/sim fits n1 by totals but in no NUMA node. An empty copy of n1 would take it; no autoscaler will add one.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
  annotations: {shim-scheduler/topology: '{"version":1,"topologyPolicy":"single-numa-node","topologyScope":"pod","cpuPolicy":"static","reservedCpus":"0","cpus":[{"numa":0,"socket":0,"cores":["0","1","2","3","4","5"]},{"numa":1,"socket":1,"cores":["6","7","8","9","10","11"]}],"allocations":[{"pod":"a","container":"main","cpus":"1-2"},{"pod":"b","container":"main","cpus":"6-7"}]}'}
status:
  allocatable: {cpu: '11', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Pod
metadata: {name: a, namespace: lab, uid: a}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '2', memory: 1Gi}
      limits: {cpu: '2', memory: 1Gi}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: b, namespace: lab, uid: b}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '2', memory: 1Gi}
      limits: {cpu: '2', memory: 1Gi}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: sim, namespace: lab, uid: sim}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '5', memory: 1Gi}
      limits: {cpu: '5', memory: 1Gi}
