# Two teams share 16 GPUs. Each has a namespace, and a queue of the same name.
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech}
---
# It belongs in the scheduler's namespace, which in the demo is the one that kubectl uses by default.
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs}
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules:
          - {name: tag, value: namespace}
        queues:
          - name: root
            submitacl: "*"
            properties:
              preemption.reclaim: any
              preemption.delay: 2s
            queues:
              - name: vision
                resources:
                  guaranteed: {nvidia.com/gpu: 8}
              - name: speech
                resources:
                  guaranteed: {nvidia.com/gpu: 8}
