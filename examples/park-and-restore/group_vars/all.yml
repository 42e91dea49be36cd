---
# Only a restore with the same id gives a parked node back, so both playbooks read it from here.
maintain_id: HW-7
