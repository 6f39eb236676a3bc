# A make-believe node for the other files, with the classes and slices that its drivers would publish.
apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "mig"'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: dra.net}
spec:
  selectors:
    - cel: {expression: 'device.driver == "dra.net"'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-gpu.nvidia.com}
spec:
  driver: gpu.nvidia.com
  nodeName: node-1
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes:
        type: {string: gpu}
        productName: {string: NVIDIA A100-SXM4-40GB}
        resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}
      capacity: {memory: {value: 40Gi}}
    - name: gpu-1
      attributes:
        type: {string: gpu}
        productName: {string: NVIDIA H100 80GB HBM3}
        resource.kubernetes.io/pcieRoot: {string: "pci0000:40"}
      capacity: {memory: {value: 80Gi}}
    - name: gpu-2
      attributes:
        type: {string: gpu}
        productName: {string: NVIDIA H100 80GB HBM3}
        resource.kubernetes.io/pcieRoot: {string: "pci0000:80"}
      capacity: {memory: {value: 80Gi}}
    - name: gpu-3-mig-1g5gb
      attributes: {type: {string: mig}, profile: {string: 1g.5gb}}
      capacity: {memory: {value: 4864Mi}}
    - name: gpu-3-mig-2g10gb
      attributes: {type: {string: mig}, profile: {string: 2g.10gb}}
      capacity: {memory: {value: 9856Mi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-dra.net}
spec:
  driver: dra.net
  nodeName: node-1
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  devices:
    - name: eth0
      attributes: {rdma: {bool: false}, resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}}
    - name: ib0
      attributes: {rdma: {bool: true}, resource.kubernetes.io/pcieRoot: {string: "pci0000:80"}}
