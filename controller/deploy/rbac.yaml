apiVersion: v1
kind: ServiceAccount
metadata:
  name: granary
---
# The objects that Granary renders. Roles and Secrets are in components/roles-and-secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: granary
rules:
  # `update` is for the dry run with which `granary diff` previews an adoption.
  - apiGroups: [""]
    resources: [configmaps, replicationcontrollers, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, update, patch, delete]
  # These hold data, and are never deleted.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  # The control pillar sets labels on Nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # To say why pods do not start, and to replace those of a ReplicationController.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: granary
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: granary}
subjects:
  - {kind: ServiceAccount, name: granary}
---
# The store and the election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: granary
rules:
  - apiGroups: [granary.dev]
    resources: [nodegrains]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: granary
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: granary}
subjects:
  - {kind: ServiceAccount, name: granary}
