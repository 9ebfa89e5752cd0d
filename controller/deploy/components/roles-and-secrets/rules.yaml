- op: add
  path: /rules/-
  value:
    apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
- op: add
  path: /rules/-
  value:
    apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, rolebindings]
    verbs: [get, list, watch, create, update, patch, delete]
# Without `escalate` and `bind`, Granary could grant only what it holds itself.
- op: add
  path: /rules/-
  value:
    apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [get, list, watch, create, update, patch, delete, escalate, bind]
