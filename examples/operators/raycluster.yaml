# The annotation makes a gang of the head and the workers, with no batch scheduler set in KubeRay.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      metadata:
        annotations: {shim-scheduler/min-members: "5"}
      spec:
        schedulerName: shim-scheduler
        containers:
          - name: head
            image: example.com/train:1
            resources: {requests: {cpu: "1", memory: 2Gi}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 4
      minReplicas: 4
      maxReplicas: 4
      rayStartParams: {}
      template:
        metadata:
          annotations: {shim-scheduler/min-members: "5"}
        spec:
          schedulerName: shim-scheduler
          containers:
            - name: worker
              image: example.com/train:1
              resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
