"""The OADP content, the extra manifests and the count of policy manifests, judged as the agent judges them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import CONFIG_MAP, NAMESPACE, Kind, annotations_of, name_of
from ..._clients.kube.transport import ApiError
from ..._core.data import Json, dig, listing
from ..._core.errors import Finding, MaintenanceError
from .. import documents
from ..content import Content
from ..request import OADP_NAMESPACE
from ..status import LABEL
from .health import CSV, DPA, resources

BACKUP = Kind("velero.io/v1", "Backup", "backups")
RESTORE = Kind("velero.io/v1", "Restore", "restores")
POLICY = Kind("policy.open-cluster-management.io/v1", "Policy", "policies")
WAVE = "lca.openshift.io/apply-wave"
APPLY_LABEL = "lca.openshift.io/apply-label"
TARGET_VERSION = "lca.openshift.io/target-ocp-version"
ZTP_WAVE = "ran.openshift.io/ztp-deploy-wave"

_FORBIDDEN = ("MachineConfig", "Subscription", "InstallPlan", "ClusterServiceVersion")
_LABELLED = re.compile(r"((?:[a-z0-9][a-z0-9.-]*/)?v[0-9][a-z0-9]*)/([a-z0-9]+)/(?:([a-z0-9-]+)/)?([^/%\s]+)")
_MEND = "Correct the manifest."


@dataclass(frozen=True)
class Manifest:
    body: Json

    def text(self, *path: str) -> str:
        value = dig(self.body, *path)
        return value if isinstance(value, str) else ""

    @property
    def name(self) -> str:
        return self.text("metadata", "name")

    @property
    def label(self) -> str:
        return f"{self.text('kind') or 'A manifest'} {self.name or 'with no name'}"

    def is_a(self, kind: Kind) -> bool:
        return (self.text("apiVersion"), self.text("kind")) == (kind.api_version, kind.name)


class Manifests:
    """Its methods yield blockers. What the agent only warns of, or we may not read, becomes a caution of the run."""

    def __init__(self, cluster: Cluster, pending: list[Content]) -> None:
        self._cluster = cluster
        self._pending = {(item.namespace, item.name): item.data for item in pending if item.kind is CONFIG_MAP}
        self._resources: dict[str, list[Json]] = {}

    def oadp(self, references: list[Json]) -> Iterator[Finding]:
        if not any(
            "oadp-operator" in name_of(csv) for csv in self._cluster.list(CSV, OADP_NAMESPACE, metadata_only=True)
        ):
            yield Finding("no_oadp", "OADP", f"Its operator is not in {OADP_NAMESPACE}.", "Install it.")
        if (count := len(list(self._cluster.list(DPA, OADP_NAMESPACE)))) != 1:
            yield Finding("no_oadp", DPA.name, f"There are {count} in {OADP_NAMESPACE}.", "Keep exactly one.")
        found, faults = self._load(references)
        yield from faults
        backups, restores = ([item for item in found if item.is_a(kind)] for kind in (BACKUP, RESTORE))
        if not faults and (len(backups) != len(restores) or not backups):
            message = f"It has {len(backups)} Backups and {len(restores)} Restores of velero.io/v1."
            yield Finding(
                "oadp_pairs", "The OADP content", message, "Give at least one Backup, and a Restore for each."
            )
        names = {backup.name for backup in backups}
        for restore in restores:
            if not faults and (name := restore.text("spec", "backupName")) not in names:
                yield Finding("oadp_pairs", restore.label, f"Its backupName {name!r} is none of the Backups.", _MEND)
        for kind, manifests in ((BACKUP, backups), (RESTORE, restores)):
            yield from self._waves(manifests)
            for manifest in manifests:
                if refusal := self._dry_run(kind, manifest, manifest.text("metadata", "namespace") or OADP_NAMESPACE):
                    yield Finding("invalid_manifest", manifest.label, refusal, _MEND)
        for backup in backups:
            yield from self._labelled_objects(backup)
        if existing := sorted(names & {name_of(item) for item in self._cluster.list(BACKUP, OADP_NAMESPACE)}):
            message = "It exists already, perhaps from an earlier install, and proves nothing about today's data."
            self._caution("old_backup", BACKUP.label(listing(existing)), message, "Delete it from the bucket.")

    def extra(self, references: list[Json]) -> Iterator[Finding]:
        found, faults = self._load(references)
        yield from faults
        yield from self._waves(found)
        made = {item.name for item in found if item.is_a(NAMESPACE)}
        for manifest in found:
            if not (manifest.name and manifest.text("kind") and manifest.text("apiVersion")):
                yield Finding("invalid_manifest", manifest.label, "It lacks kind, apiVersion or name.", _MEND)
            elif manifest.text("kind") in _FORBIDDEN:
                remedy = "Put it in the seed image."
                yield Finding("forbidden_manifest", manifest.label, "The agent does not apply this kind.", remedy)
            elif doubt := self._doubt(manifest, made):
                remedy = "If the new release does not accept it either, the upgrade rolls back."
                self._caution("doubtful_manifest", manifest.label, doubt, remedy)

    def count(self, expected: str, version: str) -> Iterator[Finding]:
        wanted = (version, version.partition("-")[0], ".".join(version.split(".")[:2]))
        count = sum(
            dig(template, "objectDefinition", "metadata", "labels", TARGET_VERSION) in wanted
            for policy in self._cluster.list(POLICY)
            if ZTP_WAVE in annotations_of(policy) and str(dig(policy, "spec", "remediationAction")).lower() != "enforce"
            for inner in dig(policy, "spec", "policy-templates", default=())
            for template in dig(inner, "objectDefinition", "spec", "object-templates", default=())
        )
        if str(count) != expected:
            message = f"Policies hold {count} manifests for {version}, and {expected} are expected."
            yield Finding("manifest_count", LABEL, message, "Wait for the hub's policies, or correct manifest_count.")

    def _load(self, references: list[Json]) -> tuple[list[Manifest], list[Finding]]:
        found: list[Manifest] = []
        faults = []
        for name, namespace in ((item["name"], item["namespace"]) for item in references):
            label, data = CONFIG_MAP.label(name, namespace), self._pending.get((namespace, name))
            if data is None and (stored := self._cluster.get(CONFIG_MAP, name, namespace)):
                data = stored.get("data") or {}
            if data is None:
                faults.append(
                    Finding("no_config_map", label, "It does not exist.", "Create it, and keep it past Prep.")
                )
            for key, text in (data or {}).items():
                try:
                    found += map(Manifest, documents.parse(text))
                except documents.Undecodable as error:
                    faults.append(Finding("invalid_manifest", label, f"Its entry {key} {error}.", _MEND))
        return found, faults

    def _waves(self, manifests: list[Manifest]) -> Iterator[Finding]:
        waves = set()
        for manifest in manifests:
            wave: Any = dig(manifest.body, "metadata", "annotations", WAVE)
            if wave not in (None, "") and not (isinstance(wave, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", wave)):
                remedy = 'Write a whole number in quotes, such as "1".'
                yield Finding("invalid_wave", manifest.label, f"Its {WAVE} is {str(wave)[:40]!r}.", remedy)
            else:
                waves.add(int(wave) if wave else None)
        if len(waves) >= 10:
            message = f"They have {len(waves)} waves, and agents before 4.22 apply the tenth before the second."
            self._caution("many_waves", "The manifests", message, "Use nine waves or fewer.")

    def _labelled_objects(self, backup: Manifest) -> Iterator[Finding]:
        for entry in filter(None, backup.text("metadata", "annotations", APPLY_LABEL).split(",")):
            if not (match := _LABELLED.fullmatch(entry.strip())):
                remedy = "Write it as [group/]version/resource/[namespace/]name."
                yield Finding("invalid_manifest", backup.label, f"Its {APPLY_LABEL} has {entry[:200]!r}.", remedy)
                continue
            try:
                if not self._cluster.get(Kind(match[1], match[2], match[2]), match[4], match[3]):
                    remedy = f"Remove it from {APPLY_LABEL}, or create it."
                    yield Finding("no_labelled_object", backup.label, f"{entry} does not exist.", remedy)
            except ApiError as error:
                self._unchecked(error, backup.label, f"read every object in its {APPLY_LABEL}")

    def _doubt(self, manifest: Manifest, made: set[str]) -> str:
        api_version, name = manifest.text("apiVersion"), manifest.text("kind")
        if api_version not in self._resources:
            self._resources[api_version] = resources(self._cluster, api_version)
        served = [item for item in self._resources[api_version] if item["kind"] == name and "/" not in item["name"]]
        if not served:
            return f"This release does not know {name} in {api_version}."
        namespace = (manifest.text("metadata", "namespace") or "default") if served[0]["namespaced"] else ""
        if namespace in made:
            return ""
        if namespace and not (re.fullmatch(r"[a-z0-9-]+", namespace) and self._cluster.get(NAMESPACE, namespace)):
            return f"Its namespace {namespace} does not exist."
        return self._dry_run(Kind(api_version, name, served[0]["name"]), manifest, namespace)

    def _dry_run(self, kind: Kind, manifest: Manifest, namespace: str) -> str:
        """Why the cluster would refuse it."""
        if not manifest.name:
            return "It has no name."
        if not self._cluster.serves(kind):
            return ""
        body = {**manifest.body, "metadata": {**manifest.body["metadata"], "namespace": namespace}}
        try:
            self._cluster.create(kind, body, dry_run=True)
        except ApiError as error:
            if error.code in (400, 404, 422):
                return "The cluster refuses it." if kind.name == "Secret" else f"The cluster refuses it: {error.said}."
            self._unchecked(error, f"The {kind.name} manifests", "create them in a dry run")
        except MaintenanceError as error:
            if type(error) is not MaintenanceError:
                raise
            return str(error)
        return ""

    def _unchecked(self, error: ApiError, target: str, deed: str) -> None:
        if error.code != 403:
            raise error
        self._caution("unchecked", target, f"This account may not {deed}.", "Prep will check that.")

    def _caution(self, code: str, target: str, message: str, remedy: str) -> None:
        self._cluster.run.caution(Finding(code, target, message, remedy))
