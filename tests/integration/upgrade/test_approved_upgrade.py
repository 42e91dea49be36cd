"""An image based upgrade under the plan of its preview."""

import pytest

from lab.playbooks import Ansible
from lab.single_node import NEW
from lab.upgrade_driver import IMAGE


@pytest.mark.slow
@pytest.mark.parametrize("playbook", ["edgeops.maintenance.upgrade", "edgeops.maintenance.maintain"])
def test_both_playbooks_are_bound_by_the_preview_of_an_upgrade(sno, tmp_path, playbook):
    host = {"maintain_kubeconfig": sno.kubeconfig, "maintain_seed_image": IMAGE, "maintain_seed_version": NEW}
    ansible = Ansible(tmp_path, {"sno": host | {"upgrade_check_seed": False}})
    change = {"maintain_action": "upgrade", "maintain_id": "CHG-1"}
    ansible.run("edgeops.maintenance.preview", **change).succeeded()
    change["maintain_plan"] = "maintenance-reports/preview-CHG-1/plan.json"

    refused = ansible.run(playbook, **change, upgrade_on_failed_test="keep")
    assert "upgrade_on_failed_test is keep, and the plan does not set it." in refused.output
    assert (refused.code, sno.plane.writes()) == (2, [])

    ansible.run(playbook, **change).succeeded()
    assert sno.agent.started == ["Prep", "Upgrade", "Finalizing"]
