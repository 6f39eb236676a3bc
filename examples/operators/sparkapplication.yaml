# The operator writes task groups, so placeholders keep the executors' room while the driver starts.
# Enable its batch schedulers, and add yunikorn to this scheduler's names.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: report
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: example.com/report:1
  mainApplicationFile: local:///opt/report.jar
  batchScheduler: yunikorn
  driver: {cores: 1, memory: 2g, serviceAccount: spark}
  executor:
    instances: 4
    cores: 8
    memory: 24g
    gpu: {name: nvidia.com/gpu, quantity: 8}
