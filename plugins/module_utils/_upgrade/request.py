"""What the user asks of an upgrade, checked, and the spec that it makes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from .._clients.kube.kinds import is_name
from .._clients.registry import Reference, logins
from .._core.data import Json, dig, listing
from .._core.errors import MaintenanceError
from .._core.instants import zoned_instant
from .._core.run import Run
from . import versions

AGENT_NAMESPACE = "openshift-lifecycle-agent"
OADP_NAMESPACE = "openshift-adp"
MANIFEST_COUNT = "lca.openshift.io/target-ocp-version-manifest-count"
SWITCH = "auto-rollback-on-failure.lca.openshift.io/"
SWITCHES = {
    name: SWITCH + name.replace("_", "-") for name in ("init_monitor", "post_reboot_config", "upgrade_completion")
}
OUR_SECRET = "edgeops-upgrade-pull-secret"
MOST_CONFIG_MAPS = 100
MOST_CPUS = 8192
# An object in etcd holds 1 MiB.
LARGEST_CONTENT = 1_000_000

# One text in place of a list is one entry, whatever commas and lines it has.
_DOCUMENTS: Json = {"type": "list", "elements": "str", "context": {"documents": True}}
SEED_OPTIONS: Json = {
    "seed_image": {"type": "str"},
    "seed_version": {"type": "str"},
    "seed_cpus": {"type": "int"},
    "seed_reserved_cpus": {"type": "str"},
    "pull_secret": {"type": "str", "no_log": False},
    "pull_secret_json": {"type": "raw", "no_log": True},
    "oadp_content": {"type": "list", "elements": "raw"},
    "oadp_yaml": _DOCUMENTS,
    "extra_manifests": {"type": "list", "elements": "raw"},
    "extra_manifests_yaml": _DOCUMENTS,
    "manifest_count": {"type": "int"},
    "init_monitor_timeout": {"type": "int"},
    "auto_rollback": {"type": "dict", "options": {name: {"type": "bool"} for name in SWITCHES}},
    "check_seed": {"type": "bool", "default": True},
    "registry_ca_cert": {"type": "path"},
    "registry_validate_certs": {"type": "bool", "default": True},
    "ignore_blockers": {"type": "list", "elements": "str", "default": []},
    "window": {"type": "dict"},
    "agent_namespace": {"type": "str", "default": AGENT_NAMESPACE},
}

_CPU_RANGE = re.compile(r"\s*([0-9]{1,5})(?:-([0-9]{1,5}))?\s*")


@dataclass(frozen=True)
class Request:
    """Whatever is left out stays as the object has it."""

    seed: Json = field(default_factory=dict)
    # The other fields of the spec.
    fields: Json = field(default_factory=dict)
    # None removes one.
    annotations: dict[str, str | None] = field(default_factory=dict)
    # The objects that we make from the user's files: texts by namespace and name, and the pull secret's text.
    config_maps: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    pull_secret: str = field(default="", repr=False)
    options: Json = field(default_factory=dict, repr=False)
    not_after: datetime | None = None

    @property
    def overdue(self) -> bool:
        """Too late for the node to begin its reboot."""
        return self.not_after is not None and datetime.now(UTC) > self.not_after

    def spec_over(self, stored: Json) -> Json:
        seed = dict(stored.get("seedImageRef") or {})
        if seed.get("image") and self.seed.get("image", seed["image"]) != seed["image"]:
            # The version and the secret belonged to the last image.
            seed = {}
        return {**stored, **self.fields, "seedImageRef": seed | self.seed}

    def annotations_over(self, stored: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in (stored | self.annotations).items() if value is not None}

    def names_another_seed(self, stored: Json) -> bool:
        given = self.seed.keys() & {"image", "version"}
        return any(self.seed[key] != dig(stored, "seedImageRef", key) for key in given)

    def too_late(self, stored: Json, annotations: dict[str, str]) -> list[str]:
        """What is asked for that differs from what Prep has fixed."""
        wanted, marks = self.spec_over(stored), self.annotations_over(annotations)
        fields = [key for key in wanted if _significant(wanted[key]) != _significant(stored.get(key))]
        early = (SWITCHES["init_monitor"], SWITCHES["post_reboot_config"])
        return fields + [key for key in early if (marks.get(key) == "Disabled") != (annotations.get(key) == "Disabled")]


def _significant(value: Any) -> Any:
    """The agent drops empty and zero fields when it writes the object back."""
    return ({key: item for key, item in value.items() if item} if isinstance(value, dict) else value) or None


def parse(options: Json, run: Run) -> Request:
    secret = _pull_secret(options["pull_secret_json"], run)
    namespace = object_name(options["agent_namespace"], "agent_namespace")
    for name in ("init_monitor_timeout", "manifest_count", "seed_cpus"):
        if not 0 <= (options[name] or 0) < 2**31:
            raise MaintenanceError(f"{name} is {options[name]}. Give a whole number from 0 to {2**31 - 1}.")
    if options["seed_reserved_cpus"] and cpu_set(options["seed_reserved_cpus"]) is None:
        raise MaintenanceError(f"seed_reserved_cpus is {options['seed_reserved_cpus']!r}. Write it like 0-1,32-33.")
    fields: Json = {}
    config_maps = {}
    for key, named, texts, ours in (
        ("oadpContent", "oadp_content", "oadp_yaml", (OADP_NAMESPACE, "edgeops-upgrade-oadp")),
        ("extraManifests", "extra_manifests", "extra_manifests_yaml", (namespace, "edgeops-upgrade-manifests")),
    ):
        if options[named] is not None:
            fields[key] = _references(options[named], named, ours[0])
        if options[texts]:
            if sum(len(text.encode(errors="replace")) for text in options[texts]) > LARGEST_CONTENT:
                raise MaintenanceError(
                    f"{texts} is over 1 MB. Put some of it in ConfigMaps, and name those in {named}."
                )
            config_maps[ours] = options[texts]
            reference = {"name": ours[1], "namespace": ours[0]}
            fields[key] = [*(item for item in fields.get(key, ()) if item != reference), reference]
    if options["init_monitor_timeout"] is not None:
        fields["autoRollbackOnFailure"] = {"initMonitorTimeoutSeconds": options["init_monitor_timeout"]}
    switches = {SWITCHES[name]: on for name, on in (options["auto_rollback"] or {}).items() if on is not None}
    annotations = {key: None if on else "Disabled" for key, on in switches.items()}
    if options["manifest_count"] is not None:
        annotations[MANIFEST_COUNT] = str(options["manifest_count"])
    not_after = zoned_instant(options["not_after"], "not_after") if options.get("not_after") else None
    return Request(_seed(options, bool(secret)), fields, annotations, config_maps, secret, options, not_after)


def cpu_set(text: str) -> frozenset[int] | None:
    """The CPUs in a list such as 0-1,32, or None for what is no such list."""
    cpus: set[int] = set()
    for part in text.split(",", MOST_CPUS):
        if not (match := _CPU_RANGE.fullmatch(part)) or not int(match[1]) <= int(match[2] or match[1]) < MOST_CPUS:
            return None
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(cpus)


def object_name(name: Any, option: str) -> str:
    if not is_name(name):
        # Not quoted: it may be a secret that was pasted in place of its name.
        raise MaintenanceError(f"{option} is not a name in Kubernetes. Use lower-case letters, digits, '-' and '.'.")
    return str(name)


def _seed(options: Json, makes_secret: bool) -> Json:
    seed: Json = {}
    if image := (options["seed_image"] or "").strip():
        Reference.parse(image)
        seed["image"] = image
    if version := (options["seed_version"] or "").strip():
        if versions.order(version) is None:
            raise MaintenanceError(f"seed_version is {version[:80]!r}. Give the seed's whole version, such as 4.16.3.")
        seed["version"] = version
    if options["pull_secret"] or makes_secret:
        seed["pullSecretRef"] = {"name": object_name(options["pull_secret"] or OUR_SECRET, "pull_secret")}
    return seed


def _pull_secret(given: Any, run: Run) -> str:
    if not given:
        return ""
    text = given.lstrip("\ufeff") if isinstance(given, str) else json.dumps(given, sort_keys=True)
    if len(text) > LARGEST_CONTENT or logins(text, run) is None:
        remedy = "Give JSON of under 1 MB with 'auths', as podman login writes."
        raise MaintenanceError(f"pull_secret_json is not a pull secret{_json_fault(text)}. {remedy}")
    return text


def _json_fault(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f": it is not JSON at line {error.lineno} ({error.msg})"
    except (ValueError, RecursionError):
        pass
    return ""


def _references(items: list[Any], option: str, namespace: str) -> list[Json]:
    if len(items) > MOST_CONFIG_MAPS:
        raise MaintenanceError(f"{option} names {len(items)} ConfigMaps. Name at most {MOST_CONFIG_MAPS}.")
    references = []
    for number, item in enumerate(items, 1):
        where = f"Entry {number} of {option}"
        if not isinstance(item, dict):
            item = dict(zip(("namespace", "name"), str(item).strip().rpartition("/")[::2], strict=True))
        if unknown := item.keys() - {"name", "namespace"}:
            raise MaintenanceError(f"{where} has {listing(sorted(unknown))}. Give only name and namespace.")
        name = object_name(item.get("name"), where)
        references.append({"name": name, "namespace": object_name(item.get("namespace") or namespace, where)})
    return references
