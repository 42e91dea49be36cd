---
# Needs the collection awx.awx, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment.
- name: Set AWX up for maintenance
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    # To be given: awx_project, awx_inventory and awx_image.
    awx_organization: Default
    awx_slices: 1
    awx_forks: 50
    awx_approval_timeout: 86400
    __awx_survey: "{{ lookup('ansible.builtin.file', 'survey.yml') | from_yaml }}"
    # The same survey, but the change must have a name. Its question is the first.
    __awx_survey_with_id: >-
      {{ __awx_survey | combine({'spec': [__awx_survey.spec[0] | combine({'required': true, 'min': 1})] + __awx_survey.spec[1:]}) }}
  tasks:
    # The linter stops at the first module of awx.awx, which only this playbook needs.
    - name: Add the execution environment # noqa: syntax-check[unknown-module]
      awx.awx.execution_environment:
        name: edgeops.maintenance
        organization: "{{ awx_organization }}"
        image: "{{ awx_image }}"

    - name: Add the credential types
      awx.awx.credential_type:
        name: "{{ __awx_type.name }}"
        description: "{{ __awx_type.description }}"
        kind: cloud
        inputs: "{{ __awx_type.inputs }}"
        injectors: "{{ __awx_type.injectors }}"
      vars:
        __awx_type: "{{ lookup('ansible.builtin.file', 'credential_types/' ~ item ~ '.yml') | from_yaml }}"
      loop: [bmc, kytos, notify]

    - name: Add the job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        organization: "{{ awx_organization }}"
        project: "{{ awx_project }}"
        inventory: "{{ awx_inventory }}"
        playbook: "{{ item.playbook }}"
        execution_environment: edgeops.maintenance
        # An empty list or dict would remove what was added in AWX.
        credentials: "{{ awx_credentials | default(omit) }}"
        # AWX holds a job back until a node has room for its forks, and a pause must not wait for the run that it pauses.
        forks: "{{ 5 if item.light | default(false) else awx_forks }}"
        # Two jobs that change hosts take turns, as nothing else keeps them apart on a host without a cluster.
        allow_simultaneous: "{{ not item.acts | default(false) }}"
        job_slice_count: "{{ item.slices | default(1) }}"
        extra_vars: "{{ item.variables | default(omit) }}"
        survey_enabled: true
        survey_spec: "{{ __awx_whole | combine({'spec': __awx_questions}) if 'asks' in item else __awx_whole }}"
      vars:
        __awx_whole: "{{ __awx_survey_with_id if item.needs_id | default(false) else __awx_survey }}"
        __awx_questions: "{{ __awx_whole.spec | selectattr('variable', 'in', item.asks | default([])) }}"
      loop:
        # Never sliced: each slice would judge a part of a site, and only one slice's plan would be kept.
        - {name: Preview maintenance, playbook: preview.yml, variables: {preview_check_hosts: true}}
        - {name: Maintain, playbook: maintain.yml, acts: true, slices: "{{ awx_slices }}"}
        - {name: Merge maintenance reports, playbook: merge_reports.yml, light: true}
        - {name: Restore after maintenance, playbook: restore.yml, acts: true}
        - name: Take back an update
          playbook: rollback.yml
          acts: true
          needs_id: true
          asks: [maintain_id, maintain_hosts, maintain_reason]
        - {name: Patch audit, playbook: audit.yml, asks: [maintain_hosts]}
        - {name: Maintenance status, playbook: status.yml, light: true, asks: [maintain_hosts]}
        - {name: Pause maintenance, playbook: pause.yml, light: true, asks: [maintain_hosts, maintain_reason]}
        - {name: Unpause maintenance, playbook: unpause.yml, light: true, asks: [maintain_hosts]}

    - name: Add the workflow
      awx.awx.workflow_job_template:
        name: Maintenance with approval
        organization: "{{ awx_organization }}"
        # Or one unanswered approval would hold up every other change.
        allow_simultaneous: true
        survey_enabled: true
        # With an id, a relaunch skips the nodes that are done.
        survey_spec: "{{ __awx_survey_with_id }}"

    - name: Add the workflow's steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: Maintenance with approval
        organization: "{{ awx_organization }}"
        # Or the template is looked for by its name in every organization.
        lookup_organization: "{{ awx_organization }}"
        identifier: "{{ item.step }}"
        unified_job_template: "{{ item.template | default(omit) }}"
        approval_node: "{{ item.approval | default(omit) }}"
      loop:
        - {step: preview, template: Preview maintenance}
        - step: approve
          approval:
            name: Approve the maintenance
            description: The preview job's output says who is hit. The maintenance is bound to its artifact maintain_plan.
            timeout: "{{ awx_approval_timeout | int }}"
        - {step: maintain, template: Maintain}
        - {step: report, template: Merge maintenance reports}

    # Apart, as the module also sends a step's links to its approval template, which answers 404.
    - name: Link the steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: Maintenance with approval
        organization: "{{ awx_organization }}"
        identifier: "{{ item.step }}"
        success_nodes: "{{ item.on_success | default([]) }}"
        always_nodes: "{{ item.always | default([]) }}"
      loop:
        - {step: approve, on_success: [maintain]}
        - {step: preview, on_success: [approve]}
        - {step: maintain, always: [report]}
