# Kubernetes 1.35+ with TaintTolerationComparisonOperators. 950 is greater than 900.
# Wanted: lab/web on n1.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
spec:
  taints:
  - {key: example.com/sla, value: '950', effect: NoSchedule}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: lab, uid: web}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1'}
  tolerations:
  - {key: example.com/sla, operator: Gt, value: '900', effect: NoSchedule}
