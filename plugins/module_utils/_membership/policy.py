"""The admission policy by which the API server itself keeps the witness a witness, and the only one."""

from __future__ import annotations

import json
from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, Kind, annotations_of, name_of
from .._clients.kube.transport import ApiError
from .._core import records
from .._core.data import Json, listing, nearest
from .._core.errors import Finding, MaintenanceError, Refused
from .._quorum.members import CONTROL_PLANE_LABELS, ETCD_LABEL, WITNESS_LABEL, has_label, is_witness
from .names import check_name
from .roles import second_witness

API = "admissionregistration.k8s.io/v1"
POLICY = Kind(API, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
BINDING = Kind(API, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
NAME = "edgeops-maintenance-witness"
RECORD = records.PREFIX + "witness"


def pinned_witness(cluster: Cluster) -> str | None:
    """The node that the installed policy allows to be the witness."""
    policy = cluster.get(POLICY, NAME)
    return _witness_in(POLICY, policy) if policy else None


def ensure(cluster: Cluster, nodes: list[Json], witness: str | None) -> str:
    """Install the policy for this witness, or else for the one that the cluster has."""
    run = cluster.run
    marked = [name_of(node) for node in nodes if is_witness(node)]
    if not (witness := witness or next(iter(marked), None) or pinned_witness(cluster)):
        raise MaintenanceError("The cluster has no witness yet. Name the node that will be one, as witness.")
    check_name("witness", witness)
    if blockers := _blockers(nodes, witness) + _unsupported(cluster):
        raise Refused(f"point the witness policy at {witness}", blockers)
    if witness not in (names := [name_of(node) for node in nodes]):
        message = f"The cluster has no such node yet; its nearest names are {listing(nearest(witness, names))}."
        run.caution(Finding("unknown_node", NODE.label(witness), message, "Check the name, unless it joins later."))
    wanted = {POLICY: _policy_spec(witness), BINDING: {"policyName": NAME, "validationActions": ["Deny"]}}
    found = _installed(cluster)
    written = [_write(cluster, kind, found.get(kind), spec, witness) for kind, spec in wanted.items()]
    # Also with nothing written, as the run that wrote may have been killed before its proof.
    if nodes and not run.check_mode:
        run.wait(lambda: [] if _only(witness) in _refusal(cluster, nodes, witness) else ["the policy to act"], poll=0.2)
        if any(written):
            run.note(POLICY.label(NAME), "proved", "the API server refused a dry run of a forbidden label")
    return witness


def remove(cluster: Cluster, nodes: list[Json]) -> None:
    run = cluster.run
    found = _installed(cluster)
    for kind in reversed(found):
        run.do(kind.label(NAME), "delete", "the policy is not wanted", partial(cluster.delete, kind, NAME))
    if nodes and not run.check_mode:
        # Once the objects are gone, as after a killed run, only the Nodes say whom the policy named.
        witness = _witness_in(*next(iter(found.items()))) if found else name_of(max(nodes, key=is_witness))
        run.wait(lambda: ["the policy to stop acting"] if _refusal(cluster, nodes, witness) else [], poll=0.2)


def _blockers(nodes: list[Json], witness: str) -> list[Finding]:
    blockers = second_witness(nodes, witness)
    if any(name_of(node) == witness and has_label(node, *CONTROL_PLANE_LABELS) for node in nodes):
        message = "It has a control-plane role, which a witness may not have."
        blockers.append(Finding("control_plane_on_witness", NODE.label(witness), message, "Name a worker."))
    return blockers


def _unsupported(cluster: Cluster) -> list[Finding]:
    served = cluster.transport.request("GET", f"/apis/{API}").get("resources", ())
    if any(resource["name"] == POLICY.plural for resource in served):
        return []
    remedy = "Upgrade to Kubernetes 1.30 or later, or do without it (witness_policy: false in the witness playbook)."
    return [Finding("unsupported", POLICY.label(NAME), "The cluster does not serve this kind.", remedy)]


def _installed(cluster: Cluster) -> dict[Kind, Json]:
    """Raises if an object of our name is not ours, or is of a newer release."""
    found = {kind: obj for kind in (POLICY, BINDING) if (obj := cluster.get(kind, NAME))}
    for kind, obj in found.items():
        _witness_in(kind, obj)
    return found


def _witness_in(kind: Kind, obj: Json) -> str:
    where = f"the annotation {RECORD} of {kind.label(NAME)}"
    if not isinstance(witness := records.decode(annotations_of(obj).get(RECORD, "{}"), where).get("witness"), str):
        raise records.unreadable(where, "it names no witness")
    return witness


def _write(cluster: Cluster, kind: Kind, found: Json | None, spec: Json, witness: str) -> bool:
    metadata = {"name": NAME, "annotations": {RECORD: records.encode({"witness": witness})}}
    if found and found["spec"] == spec and _witness_in(kind, found) == witness:
        return False

    def write() -> None:
        if found or not cluster.create(kind, {"metadata": metadata, "spec": spec}):
            cluster.update(kind, NAME, None, lambda obj: {"metadata": metadata, "spec": _replacing(obj["spec"], spec)})

    cluster.run.do(kind.label(NAME), "update" if found else "create", f"only {witness} may be the witness", write)
    return True


def _replacing(old: object, new: object) -> object:
    """The merge patch that leaves nothing of `old` but what `new` has."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), value) for key, value in new.items()}


def _refusal(cluster: Cluster, nodes: list[Json], witness: str) -> str:
    """What our policy says to a dry run that it must refuse. The API server loads policies with a delay."""
    other = next((name_of(node) for node in nodes if name_of(node) != witness and not is_witness(node)), None)
    patch = {"metadata": {"labels": {WITNESS_LABEL if other else CONTROL_PLANE_LABELS[0]: "true"}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    try:
        cluster.transport.request("PATCH", NODE.path(other or witness), patch, query={"dryRun": "All"}, headers=headers)
    except ApiError as error:
        if NAME in error.said:
            return error.said
        if error.code not in (400, 404, 422):
            raise
    return ""


def _only(witness: str) -> str:
    return f"The witness of this cluster is {witness}, "


def _policy_spec(witness: str) -> Json:
    """With the server's defaults spelt out, so that it compares equal to what is stored."""
    variables = {
        "named": f"object.metadata.name == {json.dumps(witness)}",
        "isWitness": _is_witness("object"),
        "wasWitness": f"oldObject != null && ({_is_witness('oldObject')})",
        "isControlPlane": _has_label("object", *CONTROL_PLANE_LABELS),
        "wasControlPlane": f"oldObject != null && ({_has_label('oldObject', *CONTROL_PLANE_LABELS)})",
    }
    # Only a change is refused, so a Node that was wrong before the policy came can still be updated, and mended.
    rules = {
        "and there may be no second one.": "variables.named || !variables.isWitness || variables.wasWitness",
        "and a witness may not have a control-plane role.": (
            "!variables.isControlPlane || !(variables.named || variables.isWitness)"
            " || (variables.wasControlPlane && (variables.wasWitness || !variables.isWitness))"
        ),
    }
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "operations": ["CREATE", "UPDATE"],
                    # A write to the status can change labels too.
                    "resources": ["nodes", "nodes/status"],
                    "scope": "*",
                }
            ],
        },
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "validations": [
            {"expression": rule, "message": _only(witness) + message, "reason": "Forbidden"}
            for message, rule in rules.items()
        ],
    }


def _has_label(node: str, *labels: str) -> str:
    return " || ".join(f"{node}.metadata.?labels[?'{label}'].orValue('false') != 'false'" for label in labels)


def _is_witness(node: str) -> str:
    tainted = f"{node}.?spec.?taints.orValue([]).exists(t, t.key == '{ETCD_LABEL}' && t.effect == 'NoExecute')"
    return f"{_has_label(node, WITNESS_LABEL)} || {tainted}"
