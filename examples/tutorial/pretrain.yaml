# A gang of three workers, 12 GPUs in all: more than its team is guaranteed.
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: speech}
spec:
  parallelism: 3
  completions: 3
  podFailurePolicy:  # An eviction is not the Job's fault, and costs it no retry.
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      annotations: {shim-scheduler/min-members: "3"}
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 4}}
