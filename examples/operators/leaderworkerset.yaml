# Each group of a leader and a worker is a gang of its own. Without a leaderTemplate, both use the workerTemplate.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata:
        annotations: {shim-scheduler/min-members: "2"}
      spec:
        schedulerName: shim-scheduler
        containers:
          - name: server
            image: example.com/train:1
            resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
