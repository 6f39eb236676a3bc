# Start the MPI operator with --gang-scheduling=shim-scheduler, and install coscheduling's PodGroup CRD.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train
spec:
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: shim-scheduler
          containers:
            - name: launcher
              image: example.com/train:1
              resources: {requests: {cpu: "1", memory: 2Gi}}
    Worker:
      replicas: 4
      template:
        spec:
          schedulerName: shim-scheduler
          containers:
            - name: worker
              image: example.com/train:1
              resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
