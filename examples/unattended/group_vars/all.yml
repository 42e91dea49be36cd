---
maintain_packages: security
maintain_action: reboot_if_needed
# One site gets each version first. The others get it when that site has run it this long.
maintain_packages_min_age: 3d

# The job runs every hour, and each site works only in its own night.
maintain_window:
  name: night
  start: "01:00"
  duration: 4h
  repeat: daily
  timezone: "{{ site_timezone }}"
maintain_window_estimate: 20m
# A site that is paused is left to a later hour, so that the others do not miss their windows.
maintain_turn_timeout: 10m

# Both may hold secrets, so they come from the file that the services read.
maintain_notify: "{{ lookup('ansible.builtin.env', 'NOTIFY_URLS') }}"
maintain_metrics: "{{ lookup('ansible.builtin.env', 'METRICS') }}"
