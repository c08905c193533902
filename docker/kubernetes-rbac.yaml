# All that wattkeep needs to know a cluster's jobs. It can change nothing.
apiVersion: v1
kind: Namespace
metadata: {name: wattkeep}
---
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
