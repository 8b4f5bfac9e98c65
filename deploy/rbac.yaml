# The least that `check` and `test` need in the namespace of the pods. It can exec into every pod there, so
# never apply it to the namespace of daemonset.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: railcheck
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: railcheck
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get] # get is how kubectl opens a WebSocket
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: railcheck
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: railcheck}
subjects:
  - {kind: ServiceAccount, name: railcheck}
