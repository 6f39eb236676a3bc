# The least that it takes: the pod names the scheduler.
apiVersion: v1
kind: Pod
metadata: {name: hello}
spec:
  schedulerName: shim-scheduler
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: {requests: {cpu: 100m, memory: 64Mi}}
