"""A real kubeadm cluster, whose machines are namespaces with no way out. docs/contributing.md says what is not real."""
