# A gang that waits until all of it fits in one rack. Put in the label by which your nodes name their rack.
apiVersion: batch/v1
kind: Job
metadata: {name: allreduce}
spec:
  completionMode: Indexed
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        shim-scheduler/min-members: "4"
        kueue.x-k8s.io/podset-required-topology: example.com/rack
    spec:
      schedulerName: shim-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {limits: {nvidia.com/gpu: 1}}
