# Run with --scheduler-name yunikorn. YuniKorn up to 1.9 takes the user from this label where there is no user.info.
# Wanted: lab/job on n1, as sue.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs, namespace: yunikorn}
data: {queues.yaml: "partitions:\n- name: default\n  queues:\n  - name: root\n    queues:\n    - name: research\n      submitacl:\
    \ sue\n"}
---
apiVersion: v1
kind: Pod
metadata:
  name: job
  namespace: lab
  uid: job
  labels: {applicationId: job, queue: root.research, yunikorn.apache.org/username: sue}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1'}
