# Three teams share 64 GPUs, on nodes with 8 CPUs and 64Gi for each GPU.
# Each team can always have its guarantee, and may borrow whatever lies idle.
# Check it with `shim check`, try it with `shim dry-run --queues`, and install it with Helm's `--set-file queues=`.
partitions:
  - name: default
    placementrules:
      # A namespace's pods go to the queue of the same name, so nobody can spend another team's guarantee.
      - name: tag
        value: namespace
      - name: fixed
        value: root.shared
    queues:
      - name: root
        submitacl: "*"
        properties:
          # A guarantee is collected from borrowers whatever their priority, since any tenant can name a PriorityClass.
          preemption.reclaim: any
          # A borrower cannot keep borrowed GPUs by giving itself a disruption budget.
          preemption.budgets: best-effort
          # Within one team, urgent work displaces the team's own less urgent work.
          preemption.inside: priority
          # Long enough for a short job to end by itself.
          preemption.delay: 30s
        queues:
          # In all, guarantee no more than the nodes have. Guarantee the CPU and memory that go with the GPUs too,
          # or a team that takes one GPU and all the CPUs of a node keeps the others out of it.
          # The fence keeps a team's priorities from counting against other teams, when both borrow.
          - name: vision
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu: 24, vcore: 192, memory: 1536Gi}
          - name: speech
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu: 24, vcore: 192, memory: 1536Gi}
          - name: serving
            # Services keep their disruption budgets. So that those block nobody's guarantee, they do not borrow.
            properties: {priority.policy: fence, preemption.budgets: respect}
            resources:
              guaranteed: {nvidia.com/gpu: 16, vcore: 128, memory: 1024Gi}
              max: {nvidia.com/gpu: 16, vcore: 128, memory: 1024Gi}
          # All other namespaces only borrow. They are not one team, so none evicts another by naming a PriorityClass.
          - name: shared
            properties: {priority.policy: fence, preemption.inside: disabled}
