import pytest

from lab.kubeadm.cluster import unmet_needs


@pytest.fixture(autouse=True, scope="session")
def _fit_machine():
    if needs := unmet_needs():
        pytest.skip(f"needs {'; '.join(needs)}")
