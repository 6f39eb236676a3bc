# The alert rules of each part. docs/troubleshooting.md says what to do about each.
scheduler:
  - alert: ShimSchedulerNoLeader
    expr: absent(leader_election_master_status{$scheduler} == 1)
    for: 2m
    labels: {severity: critical}
    annotations: {summary: "No replica leads, so no pod is being scheduled."}
  - alert: ShimSchedulerWatchFailing
    expr: shim_informers_failing{$scheduler} > 0
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.pod }} cannot follow {{ $value }} kinds of object."}
  - alert: ShimSchedulerBindsFailing
    expr: >-
      sum by (namespace, job) (rate(scheduler_schedule_attempts_total{$scheduler,result="error"}[5m]))
      > 0.1 * sum by (namespace, job) (rate(scheduler_schedule_attempts_total{$scheduler,result="scheduled"}[5m]))
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "More than one attempt fails for every ten pods that are bound."}
  - alert: ShimSchedulerBacklog
    expr: min_over_time(scheduler_pending_pods{$scheduler,queue="active"}[10m]) > 100
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "Pods arrive faster than they are tried."}
  - alert: ShimSchedulerQueuesRefused
    expr: min by (namespace, job) (shim_queue_config_valid{$scheduler}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The queues that are written are not those in force: they are missing, refused or in doubt."
  - alert: ShimSchedulerGuaranteeStarved
    expr: shim_guarantee_starved{$scheduler} > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "Queue {{ $labels.queue }} waits for resources that it is guaranteed."}
  - alert: ShimSchedulerPodsRejected
    expr: max by (namespace, job, queue) (shim_queue_waiting_pods{$scheduler,reason="ApplicationRejected"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} pods are rejected, and start only once they or the queues are changed."}
  - alert: ShimSchedulerKubeletRefusals
    # A reason's series begins at 1, which increase() cannot see.
    expr: >-
      increase(shim_kubelet_refusals_total{$scheduler}[15m]) > 0
      or (shim_kubelet_refusals_total{$scheduler} > 0 unless shim_kubelet_refusals_total{$scheduler} offset 15m)
    labels: {severity: warning}
    annotations: {summary: "A kubelet turned a pod away with {{ $labels.reason }}."}
  - alert: ShimSchedulerUntrustedTopology
    expr: shim_topology_nodes{$scheduler,state!="trusted"} > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The topology reports of {{ $value }} nodes are in the state {{ $labels.state }}."}
  - alert: ShimSchedulerInternalErrors
    expr: increase(shim_internal_errors_total{$scheduler}[15m]) > 0
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.pod }} survived a fault of its own."}
agent:
  - alert: ShimAgentNotReady
    expr: shim_agent_ready{$agent} == 0 or up{$agent} == 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The topology report of {{ $labels.node }} is not being kept current."}
admission:
  - alert: ShimAdmissionDown
    expr: absent(up{$admission} == 1)
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No replica of the webhook answers."}
  - alert: ShimAdmissionErrors
    expr: rate(shim_admission_reviews_total{$admission,result="error"}[5m]) > 0
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.pod }} fails to review some objects."}
