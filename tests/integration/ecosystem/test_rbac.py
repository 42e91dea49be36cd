"""What the manifests allow and refuse beyond what the other tests ask for, as the API server judges it."""

import pytest
import yaml

from lab.programs import CHECKOUT

REVIEWS = "authorization.k8s.io/v1"


def may(site, account, verb, group, resource):
    kind, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": kind, "subresource": subresource, "namespace": "default"}
    spec = {"user": f"system:serviceaccount:edgeops-maintenance:{account}", "resourceAttributes": asked}
    review = {"apiVersion": REVIEWS, "kind": "SubjectAccessReview", "spec": spec}
    return site.api.call("POST", f"/apis/{REVIEWS}/subjectaccessreviews", review)["status"]["allowed"]


@pytest.mark.parametrize("subresource", ["evacuate", "evacuate/cancel"])
def test_the_operator_passes_both_checks_of_a_cancelled_evacuation(site, subresource):
    """KubeVirt's virt-api asks again, for the whole rest of the path (pkg/virt-api/rest/authorizer.go)."""
    request = ("update", "subresources.kubevirt.io", f"virtualmachineinstances/{subresource}")
    assert (may(site, "operator", *request), may(site, "viewer", *request)) == (True, False)


def test_the_viewer_is_bound_to_nothing_that_writes_or_reads_a_secret():
    objects = [obj for file in CHECKOUT.glob("rbac/*/*.yaml") for obj in yaml.safe_load_all(file.read_text())]
    bound = {
        (obj["roleRef"]["name"], obj["metadata"].get("namespace"))
        for obj in objects
        if any(subject["name"] == "viewer" for subject in obj.get("subjects", ()))
    }
    roles = [obj for obj in objects if (obj["metadata"]["name"], obj["metadata"].get("namespace")) in bound]
    rules = [rule for role in roles for rule in role.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert not {"secrets", "virtualmachinebackups", "*"} & {
        resource for rule in rules for resource in rule["resources"]
    }
