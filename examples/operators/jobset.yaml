# Each template has the size of the whole gang: one driver, and two Jobs of two workers.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template:
            metadata:
              annotations: {shim-scheduler/min-members: "5"}
            spec:
              schedulerName: shim-scheduler
              restartPolicy: Never
              containers:
                - name: driver
                  image: example.com/train:1
                  resources: {requests: {cpu: "1", memory: 2Gi}}
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations: {shim-scheduler/min-members: "5"}
            spec:
              schedulerName: shim-scheduler
              restartPolicy: Never
              containers:
                - name: worker
                  image: example.com/train:1
                  resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
