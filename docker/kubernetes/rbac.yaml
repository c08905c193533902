# One account for each part, with all that it needs and no more. Apply this first.
apiVersion: v1
kind: Namespace
metadata: {name: wattkeep}
---
# For `gateway` or `run`, to know the jobs. It can change nothing.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gateway, namespace: wattkeep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wattkeep-jobs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wattkeep-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattkeep-jobs}
subjects:
  - {kind: ServiceAccount, name: gateway, namespace: wattkeep}
---
# For `schedule serve`. It can change nothing.
apiVersion: v1
kind: ServiceAccount
metadata: {name: extender, namespace: wattkeep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wattkeep-extender}
rules:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wattkeep-extender}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattkeep-extender}
subjects:
  - {kind: ServiceAccount, name: extender, namespace: wattkeep}
---
# For `schedule agent` and `schedule release`. In shadow, leave out `patch` and `create`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: job-agent, namespace: wattkeep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wattkeep-job-agent}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wattkeep-job-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattkeep-job-agent}
subjects:
  - {kind: ServiceAccount, name: job-agent, namespace: wattkeep}
