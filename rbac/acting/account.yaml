---
# The operator also needs the rules in ../read-only, which are bound to both accounts.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: edgeops-maintenance
