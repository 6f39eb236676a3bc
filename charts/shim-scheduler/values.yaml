image:
  # Required. No image is published: build the Dockerfile, push the result, and name it here.
  repository: ""
  # Default: the chart's appVersion. A digest may follow, as in "0.1.0@sha256:…".
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Pods with one of these as their schedulerName are ours. The webhook routes pods to the first.
# To take over from YuniKorn: [yunikorn].
schedulerNames: [shim-scheduler]

# The ConfigMaps to read, in the release's namespace. Each is optional, and a later one wins key by key.
configMaps: [yunikorn-defaults, yunikorn-configs]
# If either of the next two is given, the chart writes the first of those ConfigMaps. Otherwise it writes none.
# The queues, as text (--set-file queues=queues.yaml) or as YAML. Left out, the last good ones stay in force;
# `none` asks for no queues.
queues:
# Its other keys, such as service.placeholderImage or admissionController.filtering.processNamespaces.
settings: {}

# Where the programs listen. On an IPv6 cluster: "::".
listenHost: 0.0.0.0

scheduler:
  enabled: true
  # One leads. The others keep a warm cache and stand by.
  replicas: 2
  # spread, or pack to keep room for large pods.
  scoring: spread
  # Place pods only on nodes that match this label selector, such as "pool=gpu" (--node-selector).
  nodePool: ""
  # On these nodes, aligned pods wait for a topology report (--require-topology): a label selector, true for all nodes,
  # or false to judge nodes without a report by their totals. Default: the nodes of this release's agent.
  requireTopology:
  # Volcano's scheduler does not run here, so set its PodGroups Inqueue (--admit-volcano-groups).
  admitVolcanoGroups: false
  # The network's levels as node labels, widest first (--topology-levels): [] for none.
  # Default: the clouds' and NVIDIA's labels.
  topologyLevels:
  # More flags of `shim run`, such as --log-format=json, --lease-seconds=30 or --open-api.
  extraArgs: []
  # The rest is about the scheduler's own pods. Memory grows with the cluster: see docs/performance.md.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  priorityClassName: system-cluster-critical
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  # Default: replicas prefer different nodes.
  affinity: {}

# Publishes each node's CPUs, NUMA nodes and devices. One release's agents serve every release.
# It mounts host paths, so the namespace must allow the privileged Pod Security level.
agent:
  enabled: true
  kubelet:
    # Where it serves /configz, which gives its settings from Kubernetes 1.33.
    port: 10250
    # Its --root-dir.
    dir: /var/lib/kubelet
    # For older kubelets, unless they keep config.yaml in dir: their --config, which every node of the agent must have,
    # and their --config-dir.
    config: ""
    configDir: ""
    # Folders of dir that are covered up, because they hold volumes, keys or sockets.
    hidden: [pods, plugins, plugins_registry, pki]
    # Files of dir that are covered up. A node that lacks one gets it, empty. On OpenShift, config.json always is covered.
    hiddenFiles: [bootstrap-kubeconfig]
  # An SELinux type that may read the kubelet's files. Nodes without SELinux ignore it.
  seLinuxType: spc_t
  resources:
    requests: {cpu: 20m, memory: 128Mi}
  priorityClassName: system-node-critical
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}

# The webhook. Unless `settings` narrows it, it routes the new pods of every namespace but kube-system here.
# It also records who submits each pod. Without it, a pod's user is its service account.
admission:
  enabled: false
  replicas: 2
  # While no replica answers, pods and workloads that name this scheduler are refused.
  # Ignore lets the others pass without routing them, and Fail refuses them too.
  failurePolicy: Ignore
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  priorityClassName: system-cluster-critical
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  # Default: replicas prefer different nodes.
  affinity: {}

# A read-only ClusterRole with what `shim dry-run`, `shim explain` and `shim dump` list. It is bound to nobody.
dryRunRole:
  enabled: true

# /metrics shows every queue's name and use, so only pods of the release's namespace may reach the ports named http.
networkPolicy:
  enabled: true
  # More namespaces that may, such as your Prometheus's: [monitoring].
  allowedNamespaces: []

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar. Its queries rely on the ServiceMonitor's job names.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
