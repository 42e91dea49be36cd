import os
from pathlib import Path

import pytest
from ansible.plugins.loader import init_plugin_loader
from hypothesis import HealthCheck, settings

from lab import tools
from lab.playbooks import Ansible
from lab.programs import SHARED

init_plugin_loader([str(Path(__file__).resolve().parents[1] / ".dev")])

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "kytos_contract: runs against the real controller that KYTOS_URL names, if any")
    for system in ("kubevirt", "harvester", "longhorn"):
        config.addinivalue_line("markers", f"{system}_contract: runs in the cluster of CONTRACT_KUBECONFIG, if any")
    if os.environ.get("CI") and not SHARED.exists():
        raise pytest.UsageError(f"CI checks the stand-ins against the upstream data in {SHARED}, which is missing.")
    if version := os.environ.get("LAB_CORE"):
        Ansible.programs = tools.environment(f"ansible-core-{version}")


@pytest.fixture(autouse=True, scope="session")
def _no_cluster_of_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBECONFIG", "KUBERNETES_"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report
