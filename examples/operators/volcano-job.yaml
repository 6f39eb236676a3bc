# Needs Volcano's controllers, and scheduler.admitVolcanoGroups in place of its scheduler.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: shim-scheduler
  minAvailable: 5
  tasks:
    - name: ps
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ps
              image: example.com/train:1
              resources: {requests: {cpu: "1", memory: 2Gi}}
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: example.com/train:1
              resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 8}}
