# Kubernetes 1.37, default gates. The driver has not registered on the node that has just joined.
# Wanted: lab/db on ready.
apiVersion: v1
kind: Node
metadata:
  name: joining
  labels: {kubernetes.io/hostname: joining}
status:
  allocatable: {cpu: '16', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Node
metadata:
  name: ready
  labels: {kubernetes.io/hostname: ready}
status:
  allocatable: {cpu: '4', memory: 32Gi, pods: '110'}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {attachRequired: true, preventPodSchedulingIfMissing: true}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: joining}
spec:
  drivers: []
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: ready}
spec:
  drivers:
  - name: disk.example.com
    nodeID: ready
    allocatable: {count: 8}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: disk.example.com, volumeHandle: d1}
  claimRef: {namespace: lab, name: data}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: lab
  annotations: {pv.kubernetes.io/bind-completed: 'yes'}
spec:
  volumeName: pv
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
status: {phase: Bound}
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: lab, uid: db}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '2'}
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: data}
