---
apiVersion: v1
kind: Namespace
metadata:
  name: edgeops-maintenance
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: viewer
  namespace: edgeops-maintenance
