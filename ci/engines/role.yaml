# Everything that `backlot run --backend kubernetes` asks of a cluster. The tests run with this.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backlot
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, get, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  # Optional: only for saying why no pod starts.
  - { apiGroups: [""], resources: [events], verbs: [list] }
