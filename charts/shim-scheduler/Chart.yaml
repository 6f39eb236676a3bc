apiVersion: v2
name: shim-scheduler
description: A secondary Kubernetes scheduler with NUMA-aware binding, and YuniKorn's queues and gangs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, numa, gang, queues, yunikorn]
