# Each pod gets a GPU and an RDMA NIC under the same PCIe root.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu-and-nic}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.nvidia.com}
        - name: nic
          exactly:
            deviceClassName: dra.net
            selectors:
              - cel: {expression: 'device.attributes["dra.net"].rdma'}
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: v1
kind: Pod
metadata: {name: worker}
spec:
  schedulerName: shim-scheduler
  resourceClaims:
    - {name: devices, resourceClaimTemplateName: gpu-and-nic}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        claims: [{name: devices}]
