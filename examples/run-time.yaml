# A Job that says how long it runs. It may then use room that is reserved for a larger job, if it ends in time.
apiVersion: batch/v1
kind: Job
metadata: {name: evaluate}
spec:
  template:
    metadata:
      annotations: {shim-scheduler/run-time: 20m}
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 1}}
