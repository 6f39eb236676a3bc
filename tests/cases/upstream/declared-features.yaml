# Kubernetes 1.36+, default gates. Only new-kubelet declares the feature that the pod needs.
# Wanted: lab/worker on new-kubelet.
apiVersion: v1
kind: Node
metadata:
  name: old-kubelet
  labels: {kubernetes.io/hostname: old-kubelet}
status:
  allocatable: {cpu: '16', memory: 32Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.35.4}
---
apiVersion: v1
kind: Node
metadata:
  name: new-kubelet
  labels: {kubernetes.io/hostname: new-kubelet}
status:
  allocatable: {cpu: '4', memory: 32Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.36.1}
  declaredFeatures: [RestartAllContainersOnContainerExits]
---
apiVersion: v1
kind: Pod
metadata: {name: worker, namespace: lab, uid: worker}
spec:
  schedulerName: shim-scheduler
  containers:
  - name: main
    image: app:1
    restartPolicy: Never
    restartPolicyRules:
    - action: RestartAllContainers
      exitCodes:
        operator: In
        values: [88]
    resources:
      requests: {cpu: '2'}
  restartPolicy: Never
