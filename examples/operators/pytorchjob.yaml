# Start the training operator with --gang-scheduler-name=shim-scheduler, and install coscheduling's PodGroup CRD.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: shim-scheduler
          containers:
            - name: pytorch
              image: example.com/train:1
              resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: shim-scheduler
          containers:
            - name: pytorch
              image: example.com/train:1
              resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
