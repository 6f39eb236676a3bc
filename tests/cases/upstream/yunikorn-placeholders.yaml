# Run with --scheduler-name yunikorn. The two tg- pods are placeholders as YuniKorn 1.6 to 1.9 writes them.
# Wanted: the executors replace them.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  namespace: lab
  uid: driver
  labels: {applicationId: app}
  annotations: {yunikorn.apache.org/task-group-name: driver, yunikorn.apache.org/task-groups: '[{"name": "driver", "minMember":
      1, "minResource": {"cpu": "2"}}, {"name": "executor", "minMember": 2, "minResource": {"cpu": "3"}}]'}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '2'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: tg-app-executor-0
  namespace: lab
  uid: tg-app-executor-0
  labels: {yunikorn.apache.org/app-id: app}
  annotations: {internal.yunikorn.apache.org/placeholder: 'true', yunikorn.apache.org/task-group-name: executor, yunikorn.apache.org/task-groups: '[{"name":
      "driver", "minMember": 1, "minResource": {"cpu": "2"}}, {"name": "executor", "minMember": 2, "minResource": {"cpu":
      "3"}}]'}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '3'}
      limits: {cpu: '3'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: tg-app-executor-1
  namespace: lab
  uid: tg-app-executor-1
  labels: {yunikorn.apache.org/app-id: app}
  annotations: {internal.yunikorn.apache.org/placeholder: 'true', yunikorn.apache.org/task-group-name: executor, yunikorn.apache.org/task-groups: '[{"name":
      "driver", "minMember": 1, "minResource": {"cpu": "2"}}, {"name": "executor", "minMember": 2, "minResource": {"cpu":
      "3"}}]'}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '3'}
      limits: {cpu: '3'}
  nodeName: n1
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: exec-0
  namespace: lab
  uid: exec-0
  labels: {applicationId: app}
  annotations: {yunikorn.apache.org/task-group-name: executor}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '3'}
---
apiVersion: v1
kind: Pod
metadata:
  name: exec-1
  namespace: lab
  uid: exec-1
  labels: {applicationId: app}
  annotations: {yunikorn.apache.org/task-group-name: executor}
spec:
  schedulerName: yunikorn
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '3'}
