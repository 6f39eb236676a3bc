# A gang of two workers, 8 GPUs in all: just what its team is guaranteed.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: speech}
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:  # An eviction is not the Job's fault, and costs it no retry.
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      annotations: {shim-scheduler/min-members: "2"}
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 4}}
