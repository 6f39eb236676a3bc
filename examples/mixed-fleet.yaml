# Three teams share 16 H100s and 64 L4s. NVIDIA's GPU feature discovery labels each node with its model.
# Label each namespace with its team: `kubectl label namespace NAME team=research`.
partitions:
  - name: default
    placementrules:
      # Each rule is passed over unless the queue's submit.namespaces admits the pod's namespace.
      - {name: fixed, value: root.research}
      - {name: fixed, value: root.product}
      - {name: fixed, value: root.serving}
    queues:
      - name: root
        submitacl: "*"
        properties:
          preemption.reclaim: any
          preemption.budgets: best-effort
        queues:
          # Research is owed most of the H100s, and may borrow all that lies idle of either model.
          - name: research
            properties:
              submit.namespaces: team=research
              priority.policy: fence
            resources:
              guaranteed:
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3: 12
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-L4: 16
          # Product never has more than 8 H100s and 32 L4s.
          - name: product
            properties:
              submit.namespaces: team=product
              priority.policy: fence
            resources:
              guaranteed:
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3: 4
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-L4: 24
              max:
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3: 8
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-L4: 32
          # Serving runs only on the L4 nodes, whatever its pods ask for. It keeps its disruption budgets, so it does not borrow.
          - name: serving
            properties:
              submit.namespaces: team=serving
              nodes.selector: nvidia.com/gpu.product=NVIDIA-L4
              preemption.budgets: respect
              priority.policy: fence
            resources:
              guaranteed:
                nvidia.com/gpu@nvidia.com/gpu.product=NVIDIA-L4: 24
              max:
                nvidia.com/gpu: 24
