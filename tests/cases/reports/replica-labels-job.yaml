# Run: shim dry-run -f replica-labels-job.yaml
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: lab}
spec:
  parallelism: 2
  completions: 2
  completionMode: Indexed
  template:
    metadata:
      labels: {app: train}
    spec:
      schedulerName: shim-scheduler
      containers:
      - name: main
        image: app:2
        resources:
          requests: {cpu: '1'}
      restartPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: board, namespace: lab}
spec:
  replicas: 1
  selector:
    matchLabels: {app: board}
  template:
    metadata:
      labels: {app: board}
    spec:
      schedulerName: shim-scheduler
      containers:
      - name: main
        image: app:2
        resources:
          requests: {cpu: '1'}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {batch.kubernetes.io/job-completion-index: '0'}
