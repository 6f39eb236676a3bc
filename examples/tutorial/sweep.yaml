# Three experiments of 4 GPUs each. Each is of use without the others.
apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: vision}
spec:
  parallelism: 3
  completions: 3
  podFailurePolicy:  # An eviction is not the Job's fault, and costs it no retry.
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 4}}
