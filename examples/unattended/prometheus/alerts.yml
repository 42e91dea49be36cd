---
# Alert rules for maintain_metrics. The times suit a job that runs at least once a day. See docs/metrics.md.
# Keep the start of each name: a run is never held up by an alert whose name begins with EdgeopsMaintenance.
groups:
  - name: edgeops-maintenance
    rules:
      - alert: EdgeopsMaintenanceJobStopped
        expr: time() - max by (site) (edgeops_maintenance_last_run_timestamp_seconds) > 26 * 3600
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: No maintenance has run for {{ $labels.site }} in {{ $value | humanizeDuration }}.
          description: Check the timer or the schedule, and the output of its last job.

      - alert: EdgeopsMaintenanceMetricsMissing
        expr: >-
          absent(edgeops_maintenance_host_info)
          or (max by (site) (edgeops_maintenance_host_info) unless on (site) edgeops_maintenance_last_run_timestamp_seconds)
        for: 26h
        labels:
          severity: critical
        annotations:
          summary: There are no metrics of a maintenance run{{ with $labels.site }} for {{ . }}{{ end }}.
          description: Check the job, its maintain_metrics, and that Prometheus reads the file or the Pushgateway.

      - alert: EdgeopsMaintenanceFailed
        expr: max by (site, host, outcome) (edgeops_maintenance_last_outcome{outcome=~"failed|unfinished|rolled_back"})
        labels:
          severity: critical
        annotations:
          summary: The maintenance of {{ $labels.host }} at {{ $labels.site }} has ended as {{ $labels.outcome }}.
          description: The run's report has the cause. Other sites may wait until it is repaired.

      - alert: EdgeopsMaintenanceRefused
        expr: max by (site, host) (edgeops_maintenance_last_outcome{outcome="refused"})
        labels:
          severity: warning
        annotations:
          summary: The maintenance of {{ $labels.host }} at {{ $labels.site }} was refused.
          description: The run's report has the blockers, each with its remedy.

      - alert: EdgeopsMaintenanceHostNotChecked
        expr: >-
          max by (site, host) (edgeops_maintenance_host_info)
          unless on (site, host) (time() - edgeops_maintenance_last_check_timestamp_seconds < 2 * 86400)
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} at {{ $labels.site }} has not been checked in the last two days."
          description: Check its connection and its mirror. If it is retired, delete its series.

      - alert: EdgeopsMaintenanceFixOverdue
        # The age is that of the last check, so the time since then is added.
        expr: >-
          max by (site, host) (
            (edgeops_maintenance_oldest_fix_age_seconds + time() - edgeops_maintenance_last_check_timestamp_seconds)
            and edgeops_maintenance_pending_fixes > 0
          ) > 14 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} at {{ $labels.site }} has lacked a fix for {{ $value | humanizeDuration }}."
          description: The playbook audit shows which fix, and why.

      - alert: EdgeopsMaintenanceRebootOverdue
        expr: max by (site, host) (edgeops_maintenance_reboot_pending) == 1
        for: 8d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} at {{ $labels.site }} has needed a reboot for eight days."
          description: Check that maintain_action allows a reboot, and that the site's window is long enough.
