{{- if .Values.admission.enabled }}
{{- $part := list . "admission" }}
{{- $namespace := quote .Release.Namespace }}
{{- $names := toJson .Values.schedulerNames }}
# The program writes this Secret's data and each caBundle. They are left out here, so that an upgrade keeps them.
apiVersion: v1
kind: Secret
metadata: {{- include "shim.metadata" $part | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
  annotations: {admissions.enforcer/disabled: "true"}  # or AKS edits namespaceSelector, and upgrades meet a conflict
webhooks:
  - name: pods.admission.shim-scheduler
    clientConfig:
      service: {name: {{ include "shim.name" $part }}, namespace: {{ $namespace }}, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.admission.failurePolicy }}
    reinvocationPolicy: IfNeeded  # a later webhook may route the pod here
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, replicationcontrollers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    matchConditions:
      # Not an objectSelector: anyone could put the label on a pod in their own namespace.
      - name: not-our-own
        expression: >-
          request.namespace != {{ $namespace }} ||
          object.metadata.?labels[?"app.kubernetes.io/name"].orValue("") != "shim-scheduler"
      - name: pod-edits-only-of-guarded-annotations
        expression: >-
          request.kind.kind != "Pod" || request.operation == "CREATE" ||
          ["yunikorn.apache.org/user.info", "shim-scheduler/queue"].exists(key,
            object.metadata.?annotations[?key].orValue("") != oldObject.metadata.?annotations[?key].orValue(""))
  - name: operators.admission.shim-scheduler
    clientConfig:
      service: {name: {{ include "shim.name" $part }}, namespace: {{ $namespace }}, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.admission.failurePolicy }}
    timeoutSeconds: 10
    rules:
      - apiGroups:
          [argoproj.io, batch.volcano.sh, jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io,
           sparkoperator.k8s.io, trainer.kubeflow.org]
        resources:
          [cronjobs, cronworkflows, jaxjobs, jobs, jobsets, leaderworkersets, mpijobs, mxjobs, notebooks, paddlejobs,
           pytorchjobs, rayclusters, rayjobs, rayservices, scheduledsparkapplications, sparkapplications, tfjobs,
           trainjobs, workflows, xgboostjobs]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    matchConditions:
      - name: new-or-changes-its-user
        expression: >-
          request.operation == "CREATE" || ["yunikorn.apache.org/user.info"].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
  annotations: {admissions.enforcer/disabled: "true"}  # or AKS edits namespaceSelector, and upgrades meet a conflict
webhooks:
  - name: queues.admission.shim-scheduler
    clientConfig:
      service: {name: {{ include "shim.name" $part }}, namespace: {{ $namespace }}, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore  # always: the scheduler itself keeps its queues if an edit is bad
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $namespace }}}
    matchConditions:
      - name: ours
        expression: request.name in ["{{ join `", "` .Values.configMaps }}"]
  # The scheduler believes user.info, so whatever could bring it there is refused while no replica answers.
  - name: users.admission.shim-scheduler
    clientConfig:
      service: {name: {{ include "shim.name" $part }}, namespace: {{ $namespace }}, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/resize, pods/status, replicationcontrollers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    matchConditions:
      - name: not-our-own
        expression: >-
          request.namespace != {{ $namespace }} ||
          object.metadata.?labels[?"app.kubernetes.io/name"].orValue("") != "shim-scheduler"
      - name: pods-of-ours-that-are-new-or-change-their-user-queue-or-size
        expression: >-
          request.kind.kind != "Pod" || object.spec.schedulerName in {{ $names }} &&
          (request.operation == "CREATE" || ["yunikorn.apache.org/user.info", "shim-scheduler/queue"].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
            ["yunikorn.apache.org/username"].exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
            object.spec.?resources != oldObject.spec.?resources ||
            ["containers", "initContainers"].exists(key, key in object.spec &&
              object.spec[key].map(each, each.?resources) != oldObject.spec[key].map(each, each.?resources)))
      - name: changed-templates-of-ours-and-new-claims-that-could-be-routed
        expression: >-
          request.kind.kind == "Pod" ||
          [object.spec.?jobTemplate.orValue(object).spec.template].exists(new,
          [request.operation == "CREATE" ? dyn({}) : oldObject.spec.?jobTemplate.orValue(oldObject).spec.template]
          .exists(old, new.spec.schedulerName in {{ $names }} ? new != old :
            new.spec.schedulerName == "default-scheduler" &&
            !request.userInfo.username.matches("^system:(kube-controller-manager$|serviceaccount:kube-system:)") &&
            ["yunikorn.apache.org/user.info"].exists(key, new.?metadata.?annotations[?key].hasValue() &&
              (new.?metadata.?annotations[?key] != old.?metadata.?annotations[?key] ||
                new.spec.?schedulerName != old.?spec.?schedulerName))))
  - name: operators.admission.shim-scheduler
    clientConfig:
      service: {name: {{ include "shim.name" $part }}, namespace: {{ $namespace }}, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - apiGroups:
          [argoproj.io, batch.volcano.sh, jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io,
           sparkoperator.k8s.io, trainer.kubeflow.org]
        resources:
          [cronjobs, cronworkflows, jaxjobs, jobs, jobsets, leaderworkersets, mpijobs, mxjobs, notebooks, paddlejobs,
           pytorchjobs, rayclusters, rayjobs, rayservices, scheduledsparkapplications, sparkapplications, tfjobs,
           trainjobs, workflows, xgboostjobs]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    matchConditions:
      - name: brings-or-changes-a-user
        expression: >-
          ["yunikorn.apache.org/user.info"].exists(key, request.operation == "CREATE" ?
            object.metadata.?annotations[?key].hasValue() :
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
{{- end }}
