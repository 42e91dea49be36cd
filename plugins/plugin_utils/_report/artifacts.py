"""A report as AWX artifacts, which outlive the job's folder. AWX joins jobs' artifacts by top-level key."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

from ...module_utils._core import records
from ...module_utils._core.data import Json
from ...module_utils._rollout.audit import HostAudit, counts_of
from ...module_utils._rollout.state import NOT_STARTED, TROUBLES
from .._journal import digest
from .model import LISTS
from .stored import LARGEST_REPORT


def artifacts_of(report: Json, hosts: list[str] | None) -> Json:
    """A readable key for each site, and one that holds the report of these hosts."""
    rows = [host for host in report["hosts"] if hosts is None or host["name"] in hosts]
    sites: dict[str, Json] = {}
    for host in rows:
        sites.setdefault(host["site"], {})[host["name"]] = {key: host[key] for key in ("outcome", "message")}
    kind = report["title"].lower()
    found: Json = {
        _key(f"{kind}_{site}", outcomes): {"id": report["id"], "site": site, "hosts": outcomes}
        for site, outcomes in sites.items()
    }
    # A folder that outlives its jobs knows of other hosts, and must not overrule the slices that have them now.
    foreign = {host["name"] for host in report["hosts"]} - {host["name"] for host in rows}
    own = {name: [row for row in report[name] if row.get("host") not in foreign] for name in LISTS} | {"hosts": rows}
    # Packed, as artifacts become the next job's variables: it is small, and nothing in it can pass for a template.
    packed = base64.b64encode(zlib.compress(records.encode(report | own).encode())).decode()
    failed = [host["name"] for host in rows if host["outcome"] in (*TROUBLES, NOT_STARTED)]
    counts = dict(Counter(host["outcome"] for host in rows))
    whole = {"id": report["id"], "title": report["title"], "outcomes": counts, "failed_hosts": failed, "packed": packed}
    return found | {_key(f"report_{kind}", [host["name"] for host in rows]): whole}


def artifacts_of_audit(name: str, rows: list[HostAudit]) -> Json:
    hosts = {row["name"]: {"site": row["site"], "outcome": row["outcome"], "message": row["message"]} for row in rows}
    return {_key("audit", hosts): {"id": name, "outcomes": counts_of(rows), "hosts": hosts}}


def unpacked(source: Any) -> Any:
    """The report in an artifact, or in a file with a job's artifacts. Anything else is returned as it is."""
    if isinstance(source, str):
        source = _saved_in(source) or source
    if not (isinstance(source, dict) and "packed" in source):
        return source
    try:
        report = json.loads(zlib.decompressobj().decompress(base64.b64decode(source["packed"]), LARGEST_REPORT))
    except (ValueError, TypeError, RecursionError, zlib.error):
        report = None
    if not isinstance(report, dict):
        raise records.unreadable("an artifact to merge", "it is damaged, or holds over 256 MiB")
    return report


def _saved_in(path: str) -> Any:
    """Read here and not with `-e @file`, where Ansible would run whatever Jinja a survey answer put into it."""
    try:
        file = Path(path).expanduser()
        saved = json.loads(file.read_bytes()) if file.is_file() and file.stat().st_size <= LARGEST_REPORT else {}
        [artifact] = (value for key, value in saved.items() if key.startswith("edgeops_report_"))
    except (OSError, ValueError, AttributeError, RuntimeError):
        return None
    return artifact


def _key(name: str, hosts: Json | list[str]) -> str:
    return re.sub(r"\W", "_", f"edgeops_{name}_{digest(repr(sorted(hosts)))[:10]}", flags=re.ASCII)
