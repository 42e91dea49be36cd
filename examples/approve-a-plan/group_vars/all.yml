---
# The preview and the run must describe the same change, so both read it from here.
maintain_id: CHG-1043
maintain_action: reboot
