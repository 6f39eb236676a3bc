# The annotation makes a gang of the four pods. No CRD is needed.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {shim-scheduler/min-members: "4"}
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/train:1
          resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
