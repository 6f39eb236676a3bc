# The Grafana dashboard's panels, three to a row. Each query stands under its legend.
- title: Queues' GPUs
  unit: short
  queries:
    "{{queue}} {{state}} {{resource}}": max by (queue, state, resource) (yunikorn_queue_resource{$scheduler,resource=~"[^@]*gpu[^@]*",state=~"allocated|guaranteed|pending"})
- title: Why pods wait
  unit: short
  queries:
    "{{queue}} {{reason}}": max by (queue, reason) (shim_queue_waiting_pods{$scheduler})
- title: Queues' waits, 95th percentile
  unit: s
  queries:
    "{{queue}}": histogram_quantile(0.95, sum by (queue, le) (rate(shim_queue_wait_seconds_bucket{$scheduler}[1h])))
- title: Evictions in the last hour
  unit: short
  queries:
    "from {{queue}}, by {{law}}": sum by (queue, law) (increase(shim_queue_evictions_total{$scheduler}[1h]))
    "for {{queue}}, by {{law}}": sum by (queue, law) (increase(shim_queue_preemptions_total{$scheduler}[1h]))
- title: GPU-hours in the last day
  unit: short
  queries:
    "{{queue}} {{resource}}": max by (queue, resource) (shim_queue_gpu_hours_total{$scheduler}) - max by (queue, resource) (min_over_time(shim_queue_gpu_hours_total{$scheduler}[1d]))
- title: Starved guarantees and degraded gangs
  unit: short
  queries:
    "{{queue}} is starved": max by (queue) (shim_guarantee_starved{$scheduler})
    "{{queue}} has degraded gangs": max by (queue) (shim_gangs_degraded{$scheduler})
- title: Attempts
  unit: ops
  queries:
    "{{result}}": sum by (result) (rate(scheduler_schedule_attempts_total{$scheduler}[$__rate_interval]))
- title: Waiting pods
  unit: short
  queries:
    "{{queue}}": max by (queue) (scheduler_pending_pods{$scheduler})
- title: From creation to binding
  unit: s
  queries:
    median: histogram_quantile(0.5, sum by (le) (rate(shim_pod_wait_seconds_bucket{$scheduler}[$__rate_interval])))
    99th percentile: histogram_quantile(0.99, sum by (le) (rate(shim_pod_wait_seconds_bucket{$scheduler}[$__rate_interval])))
- title: Queues' CPU
  unit: short
  queries:
    "{{queue}} {{state}}": max by (queue, state) (yunikorn_queue_resource{$scheduler,resource="vcore"}) / 1000
- title: Queues' memory
  unit: bytes
  queries:
    "{{queue}} {{state}}": max by (queue, state) (yunikorn_queue_resource{$scheduler,resource="memory"})
- title: Queues' applications
  unit: short
  queries:
    "{{queue}} {{state}}": max by (queue, state) (yunikorn_queue_app{$scheduler})
- title: Preemption
  unit: ops
  queries:
    plans: sum(rate(scheduler_preemption_attempts_total{$scheduler}[$__rate_interval]))
    victims: sum(rate(scheduler_preemption_victims_sum{$scheduler}[$__rate_interval]))
- title: Topology reports
  unit: short
  queries:
    "{{state}}": max by (state) (shim_topology_nodes{$scheduler})
    agents that are not ready: sum(1 - shim_agent_ready{$agent})
- title: DRA devices
  unit: short
  queries:
    "{{driver}} {{state}}": max by (driver, state) (shim_devices{$scheduler})
- title: Pods that a kubelet turned away
  unit: short
  queries:
    "{{reason}}": sum by (reason) (shim_kubelet_refusals_total{$scheduler})
- title: Binding and planning, 99th percentile
  unit: s
  queries:
    bind: histogram_quantile(0.99, sum by (le) (rate(scheduler_scheduling_attempt_duration_seconds_bucket{$scheduler}[$__rate_interval])))
    planning slice: histogram_quantile(0.99, sum by (le) (rate(shim_planning_slice_seconds_bucket{$scheduler}[$__rate_interval])))
- title: Failed writes
  unit: ops
  queries:
    "{{code}}": sum by (code) (rate(shim_api_write_errors_total{$scheduler}[$__rate_interval]))
- title: Admission reviews
  unit: ops
  queries:
    "{{webhook}} {{result}}": sum by (webhook, result) (rate(shim_admission_reviews_total{$admission}[$__rate_interval]))
- title: Leader
  unit: short
  queries:
    "{{pod}}": leader_election_master_status{$scheduler}
- title: Scheduler's CPU
  unit: percentunit
  queries:
    "{{pod}}": rate(process_cpu_seconds_total{$scheduler}[$__rate_interval])
- title: Scheduler's memory
  unit: bytes
  queries:
    "{{pod}}": process_resident_memory_bytes{$scheduler}
