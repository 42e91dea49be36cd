import pytest

from lab.manifests import manifest
from support import codes, fail, succeed

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
DEFAULT = "storageclass.kubernetes.io/is-default-class"
NEW = "longhorn-two-replicas"


def storage_class(name, replicas="3", default=False, provisioner="driver.longhorn.io"):
    return manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        name,
        None,
        metadata={"annotations": {DEFAULT: str(default).lower()}},
        provisioner=provisioner,
        parameters={"migratable": "true"} | ({"numberOfReplicas": replicas} if replicas else {}),
        reclaimPolicy="Retain",
        allowVolumeExpansion=True,
    )


def defaults(site):
    classes = [item["metadata"] for item in site.api.list(CLASSES)]
    return [item["name"] for item in classes if item["annotations"].get(DEFAULT) == "true"]


@pytest.fixture(autouse=True)
def _nodes(site):
    site.two_and_a_witness()
    yield
    site.api.delete(CLASSES)


@pytest.mark.parametrize("replicas", ["3", None])
def test_a_copy_with_two_replicas_becomes_the_only_default(site, replicas):
    site.add(storage_class("harvester-longhorn", replicas, default=True))
    plan = succeed("witness_storage", kubeconfig=site.kubeconfig, check_mode=True)
    assert site.plane.writes() == []

    result = succeed("witness_storage", kubeconfig=site.kubeconfig)

    # Harvester refuses a second default, so the old one goes first.
    steps = ["create", "unset as default", "set as default"]
    assert [a["what"] for a in result["actions"]] == [a["what"] for a in plan["actions"]] == steps
    copy = site.api.get(f"{CLASSES}/{NEW}")
    assert copy["parameters"] == {"migratable": "true", "numberOfReplicas": "2"}
    assert (copy["reclaimPolicy"], copy["allowVolumeExpansion"]) == ("Retain", True)
    assert defaults(site) == [result["default_class"]] == [NEW]
    assert not succeed("witness_storage", kubeconfig=site.kubeconfig)["changed"]


def test_a_run_that_was_cut_off_with_no_default_is_finished(site):
    site.add(storage_class("fast"), storage_class("slow"), storage_class(NEW, "2"))
    succeed("witness_storage", kubeconfig=site.kubeconfig)
    assert defaults(site) == [NEW]


@pytest.mark.parametrize(
    "classes",
    [
        [],
        [storage_class("mine", "2", default=True), storage_class("longhorn")],
        [storage_class("local-path", default=True, provisioner="rancher.io/local-path"), storage_class("longhorn")],
    ],
)
def test_a_default_that_needs_no_third_node_stays(site, classes):
    site.add(*classes)
    assert not succeed("witness_storage", kubeconfig=site.kubeconfig)["changed"]
    assert site.plane.writes() == []


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"storage_class": "fast"}, "storage_class_exists"),
        ({"source_class": "typo"}, "unknown_storage_class"),
        ({}, "unknown_storage_class"),
    ],
)
def test_it_does_not_guess_or_overwrite(site, options, code):
    site.add(storage_class("fast"), storage_class("slow"))
    assert codes(fail("witness_storage", kubeconfig=site.kubeconfig, **options)["blockers"]) == [code]
    assert site.plane.writes() == []
