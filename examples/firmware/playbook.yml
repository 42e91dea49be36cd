---
# A node that has this version is not drained. The hosts need SSH and root, as each is asked whether it needs a reboot.
- name: Update the BIOS
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_action: reboot_if_needed
    maintain_firmware:
      - component: BIOS
        version: "2.0"
        image: https://images.example.org/bios-2.0.bin
        checksum: sha256:0c5068671f858305f89f30bb3607a9a172a2ee00b2bf81b6c01bbd69c3a952f3
        needs: reboot
