# A Job that starts again each time that it is preempted, and fails at the first fault of its own.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0
  podFailurePolicy:
    rules:
      # A preempted or drained pod has this condition. Keep the rule ahead of any on exit codes: the first match decides.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      schedulerName: shim-scheduler
      # A podFailurePolicy needs Never.
      restartPolicy: Never
      # The time to save a checkpoint after SIGTERM. Then exit with a code other than 0, or the Job counts as complete.
      terminationGracePeriodSeconds: 60
      containers:
        - name: train
          image: example.com/train:1
          resources:
            limits:
              nvidia.com/gpu: 1
