# Each pod gets a MIG slice with at least 10 GB of memory.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: mig-10g}
spec:
  spec:
    devices:
      requests:
        - name: slice
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel: {expression: 'device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("10G")) >= 0'}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  schedulerName: shim-scheduler
  resourceClaims:
    - {name: slice, resourceClaimTemplateName: mig-10g}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: slice}]
