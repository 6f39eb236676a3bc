# The shape of a queue file (docs/schemas/queues.json), for templates/_queues.tpl. [x] is a list of x.
shapes:
  file: {partitions: [partition], checksum: text}
  partition:
    name: text
    queues: [queue]
    placementrules: [rule]
    limits: [limit]
    preemption: preemption
    nodesortpolicy: nodesort
    usergroupresolver: resolver
  queue:
    name: text
    parent: flag
    resources: resources
    maxapplications: count
    properties: properties
    adminacl: acl
    submitacl: acl
    childtemplate: template
    queues: [queue]
    limits: [limit]
  resources: {guaranteed: amounts, max: amounts}
  template: {maxapplications: count, properties: properties, resources: resources}
  limit: {limit: text, users: [text], groups: [text], maxresources: amounts, maxapplications: count}
  rule: {name: rulename, value: text, create: flag, parent: rule, filter: filter}
  filter: {type: filtertype, users: [text], groups: [text]}
  preemption: {enabled: flag, quotapreemptionenabled: flag}
  nodesort: {type: nodesorttype, resourceweights: mapping}
  resolver: {type: text}
# What a value of that shape, or a property of that name, must match in any case.
patterns:
  acl: '[^ ]* ?[^ ]*'
  flag: true|false|yes|no|y|n|on|off
  count: ' *\+?[0-9.][0-9a-fox_.+-]* *'
  nodesorttype: fair|binpacking|
  rulename: provided|user|fixed|tag
  filtertype: allow|deny|
  priority.policy: default|fence
  priority.offset: '[+-]?[0-9]+'
  preemption.policy: default|fence|disabled
  preemption.delay: &duration '\+?([0-9.]+(ns|us|µs|μs|ms|s|m|h))+'
  preemption.grace: *duration
  fairshare.halflife: *duration
  preemption.minruntime: *duration
  application.grace: *duration
  gang.grace: *duration
  runtime.default: *duration
  runtime.max: *duration
  preemption.inside: disabled|priority
  preemption.reclaim: surplus|any
  preemption.budgets: respect|best-effort
  gang.policy: strict|declared
  submit.namespaces: &selector '\s*[\pL\pN_./!-][\pL\pN\s_./!=(),-]*'
  nodes.selector: *selector
  queue.state: open|draining|paused
