import contextlib
import itertools
from dataclasses import astuple

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.registry import Reference, logins
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade import documents, versions
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.plan import (
    Goal,
    Verb,
    expected_after,
    next_step,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.request import Request, cpu_set
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.status import read
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.ibu_status import Status

OLD, NEW = "4.15.9", "4.16.3"


@st.composite
def histories(draw):
    """An object as the agent leaves it after some valid requests, each running, failed or completed."""
    ibu = {"metadata": {"generation": 1}, "spec": {"stage": "Idle", "seedImageRef": {"image": "i", "version": NEW}}}
    status, pivoted = Status(ibu), False
    status.idle()
    for _request in range(draw(st.integers(0, 4))):
        if not (valid := status.next_stages(pivoted)):
            break
        stage = ibu["spec"]["stage"] = draw(st.sampled_from(valid))
        ibu["metadata"]["generation"] += 1
        if stage == "Idle":
            status.cleaning(
                draw(st.sampled_from(["Finalizing", "FinalizeFailed"] if pivoted else ["Aborting", "AbortFailed"]))
            )
            continue
        status.begin(stage)
        end = draw(st.sampled_from(["completed", "completed", "running", "failed"]))
        pivoted = {"Upgrade": end == "completed" or draw(st.booleans()), "Rollback": end != "completed"}.get(
            stage, False
        )
        if end != "running":
            status.complete(stage) if end == "completed" else status.fail(stage, "a cause")
    return status.stamp(pivoted), NEW if pivoted else OLD


@settings(max_examples=1000)
@given(histories(), st.sampled_from(Goal), st.booleans())
def test_only_valid_stages_are_requested_and_idle_never_means_the_other_thing(history, goal, retry):
    step = next_step(goal, read(*history), Request(), retry=retry)
    status = Status(history[0])
    assert not step.stage or step.stage in status.fields["validNextStages"]
    if step.stage == "Idle" and status.holds("UpgradeCompleted"):
        assert goal is Goal.FINALIZED
    if step.stage == "Idle" and goal is Goal.FINALIZED:
        assert status.holds("UpgradeCompleted") or status.holds("RollbackCompleted")
    assert step.stage != "Upgrade" or goal is Goal.UPGRADED
    assert step.stage != "Rollback" or goal is Goal.ROLLED_BACK


@given(histories(), st.sampled_from(Goal))
def test_a_restored_object_with_an_old_status_is_only_waited_for(history, goal):
    history[0]["status"]["observedGeneration"] += 1
    assert next_step(goal, read(*history), Request()).verb is Verb.WAIT


@settings(max_examples=500)
@given(histories(), st.sampled_from(Goal), st.booleans())
def test_every_plan_ends(history, goal, retry):
    now = read(*history)
    for _step in range(6):
        if (step := next_step(goal, now, Request(), retry=retry)).verb not in (Verb.WAIT, Verb.REQUEST):
            return
        now = expected_after(step, now)
    pytest.fail(f"still at {now.phase}")


def test_versions_are_ordered_as_semver_says():
    rising = ["4.9.0", "4.16.0-1", "4.16.0-ec.2", "4.16.0-ec.10", "4.16.0-rc", "4.16.0-rc.1", "4.16.0", "4.16.10"]
    assert all(versions.order(low) < versions.order(high) for low, high in itertools.pairwise(rising))
    assert versions.order("4.16.0+build") == versions.order("4.16.0")
    assert [versions.order(text) for text in ("4.16", "v4.16.0", "4.016.0", "4.16.0\n")] == [None] * 4


@given(st.sets(st.integers(0, 255), min_size=1))
def test_a_cpu_list_means_its_set(cpus):
    assert cpu_set(",".join(map(str, cpus))) == cpus
    assert cpu_set(f"{min(cpus)}-{max(cpus)}") == set(range(min(cpus), max(cpus) + 1))


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("registry.example/a/b:1.2", ("registry.example", "a/b", "1.2")),
        ("docker://mirror:5000/a", ("mirror:5000", "a", "latest")),
        ("[fd00::1]:5000/a:b@sha256:" + "0" * 64, ("[fd00::1]:5000", "a", "sha256:" + "0" * 64)),
        ("user/seed:1", ("docker.io", "user/seed", "1")),
        ("seed", ("docker.io", "library/seed", "latest")),
    ],
)
def test_image_names_are_split_as_podman_splits_them(image, parts):
    assert Reference.parse(image) == Reference(*parts)


def test_the_login_for_the_longest_path_wins():
    known = logins('{"auths": {"r.example": {"auth": "YQ=="}, "r.example/a": {"auth": "Yg=="}}}', Run())
    found = [Reference.parse(image).login(known) for image in ("r.example/a/x", "r.example/ab", "r.example.net/a")]
    assert found == ["Yg==", "YQ==", None]


@given(st.text() | st.text("ab.:/@?#-_1 \n[]{}&*!"))
def test_any_text_is_parsed_or_refused_in_our_own_words(text):
    with contextlib.suppress(MaintenanceError):
        assert not set("?# \n@") & set("".join(astuple(Reference.parse(text))))
    with contextlib.suppress(documents.Undecodable):
        assert all(isinstance(item, dict) for item in documents.parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "a: &a [*a]",
        "[" * 1200,
        "a: !!timestamp nonsense",
        "a: !!bool nonsense",
    ],
    ids=["aliases", "cycle", "depth", "timestamp", "bool"],
)
def test_a_manifest_that_cannot_be_json_is_refused(text):
    with pytest.raises(documents.Undecodable):
        documents.parse(text)
