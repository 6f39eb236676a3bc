# Two pods name one claim, and take turns on its GPU.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared-gpu}
spec:
  devices:
    requests:
      - name: gpu
        exactly: {deviceClassName: gpu.nvidia.com}
    config:
      - opaque:
          driver: gpu.nvidia.com
          parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig, sharing: {strategy: TimeSlicing}}
---
apiVersion: v1
kind: Pod
metadata: {name: serve-a}
spec:
  schedulerName: shim-scheduler
  resourceClaims:
    - {name: gpu, resourceClaimName: shared-gpu}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: gpu}]
---
apiVersion: v1
kind: Pod
metadata: {name: serve-b}
spec:
  schedulerName: shim-scheduler
  resourceClaims:
    - {name: gpu, resourceClaimName: shared-gpu}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: gpu}]
