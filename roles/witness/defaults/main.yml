---
# Each is described in meta/argument_specs.yml.
witness_kubeconfig: "{{ maintain_kubeconfig | default('') }}"
witness_context: "{{ maintain_context | default('') }}"
witness_node: "{{ maintain_node | default(inventory_hostname, true) }}"
witness_bastion: "{{ maintain_bastion | default('localhost', true) }}"
witness_timeout: 1800
witness_replaces: ""
witness_force: false
witness_workloads: "{{ maintain_workloads | default([]) }}"
witness_delete_emptydir_data: false
witness_delete_unmanaged: false
witness_platform_namespaces: "{{ maintain_platform_namespaces | default([]) }}"
witness_recover: "{{ maintain_recover | default(false) }}"
witness_policy: true
witness_storage: true
witness_storage_class: longhorn-two-replicas
witness_source_class: ""
witness_daemonsets: []
witness_cronjobs: []
witness_jobs: []
witness_etcd_endpoints: []
witness_etcd_ca_cert: ""
witness_etcd_client_cert: ""
witness_etcd_client_key: ""
witness_server_url: ""
witness_token: ""
witness_config: {}
witness_config_dir: ""
witness_unit_dir: /etc/systemd/system
witness_join_file: ""
witness_join_password: ""
witness_join_os: {}
witness_join_install: {}
