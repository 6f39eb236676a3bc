# Three teams share 64 GPUs. Each can always have its guarantee, and may borrow whatever lies idle.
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
          # Guarantee only what is scarce, and in all no more than the nodes have.
          # The fence keeps a team's priorities from counting against other teams, when both borrow.
          - name: vision
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu: 24}
          - name: speech
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu: 24}
          - name: serving
            # Services keep their disruption budgets. So that those block nobody's guarantee, they do not borrow.
            properties: {priority.policy: fence, preemption.budgets: respect}
            resources:
              guaranteed: {nvidia.com/gpu: 16}
              max: {nvidia.com/gpu: 16}
          # All other namespaces only borrow.
          - name: shared
            properties: {priority.policy: fence}
