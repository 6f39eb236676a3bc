# A driver that starts only if its two executors would fit too. Placeholders keep their room until it creates them.
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels: {applicationId: report}
  annotations:
    yunikorn.apache.org/task-group-name: driver
    yunikorn.apache.org/task-groups: |
      [{"name": "driver", "minMember": 1, "minResource": {"cpu": "500m", "memory": "256Mi"}},
       {"name": "executor", "minMember": 2, "minResource": {"cpu": "1", "memory": "1Gi"}}]
spec:
  schedulerName: shim-scheduler
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: {requests: {cpu: 500m, memory: 256Mi}}
