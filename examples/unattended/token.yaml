---
# Kubernetes fills this in with a token of the account operator, which lasts until the Secret is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: operator-token
  namespace: edgeops-maintenance
  annotations:
    kubernetes.io/service-account.name: operator
