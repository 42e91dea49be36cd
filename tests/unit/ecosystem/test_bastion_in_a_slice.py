import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._bastion import check_bastion

JOB = {"awx_job_template_name": "Maintain", "awx_workflow_job_name": "Approval", "groups": {"all": ["n1", "near"]}}
SLICE = JOB | {"awx_workflow_job_name": "Maintain"}


@pytest.mark.parametrize("bastion", [None, "localhost", "near", "jump.site.example", "192.0.2.7", "2001:db8::7", "far"])
def test_only_a_bare_name_from_another_slice_is_refused(bastion):
    check_bastion(bastion, JOB)
    if bastion == "far":
        with pytest.raises(MaintenanceError, match="far is not in this slice"):
            check_bastion(bastion, SLICE)
    else:
        check_bastion(bastion, SLICE)
