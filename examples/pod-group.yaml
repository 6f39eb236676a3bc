# A gang by PodGroup. It needs the CRD podgroups.scheduling.x-k8s.io, of kubernetes-sigs/scheduler-plugins.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: grouped}
spec: {minMember: 2}
---
apiVersion: batch/v1
kind: Job
metadata: {name: grouped}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: grouped}
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 1}}
