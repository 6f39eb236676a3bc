# Its CPUs and its GPU lie in one NUMA node. The node needs the agent, and a kubelet with the static CPU policy.
apiVersion: v1
kind: Pod
metadata:
  name: aligned
  annotations: {shim-scheduler/numa: single}
spec:
  schedulerName: shim-scheduler
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      # Limits alone make the pod Guaranteed, and whole CPUs are then its own.
      resources: {limits: {cpu: "2", memory: 4Gi, nvidia.com/gpu: 1}}
