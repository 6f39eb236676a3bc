# Each pod gets an H100 of its own.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: h100}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel: {expression: 'device.attributes["gpu.nvidia.com"].productName.contains("H100")'}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  schedulerName: shim-scheduler
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: h100}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: gpu}]
