# Run: shim dry-run -f spark-unseen.yaml
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: history, namespace: lab}
spec:
  replicas: 1
  selector:
    matchLabels: {app: history}
  template:
    metadata:
      labels: {app: history}
    spec:
      schedulerName: shim-scheduler
      containers:
      - name: main
        image: app:2
        resources:
          requests: {cpu: '1'}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: report, namespace: lab}
spec:
  driver: {cores: 1}
  executor: {cores: 4, instances: 50}
