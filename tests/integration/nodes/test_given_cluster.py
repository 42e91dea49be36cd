"""The contracts wipe the cluster that they are given, so they must not take just any."""

from pathlib import Path

import pytest

from lab.given_site import DISPOSABLE, GivenPlane, GivenSite


def test_a_cluster_that_is_not_labelled_as_disposable_is_refused_and_only_read(site, tmp_path):
    plane = GivenPlane(tmp_path, Path(site.plane.kubeconfig_for("peer")), site.plane.folder / "audit.log")
    with pytest.raises(RuntimeError, match=f"{DISPOSABLE}=true"), GivenSite(plane):
        pass
    assert site.plane.requests() and site.plane.writes() == []
