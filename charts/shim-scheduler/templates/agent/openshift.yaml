{{- if and .Values.agent.enabled (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
# What the agent needs beyond restricted-v2: host paths, user 0 and its SELinux type.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata: {{- include "shim.clusterMetadata" (list . "agent") | nindent 2 }}
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
runAsUser: {type: MustRunAs, uid: 0}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [emptyDir, hostPath, projected, secret]
{{- end }}
