"""From kubeconfig files to the one context that kubectl would use, with errors that never quote a secret.

The kubernetes library merges files by other rules, so it is given only the result.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import os
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._core.data import Json, dig, listing
from ..._core.errors import MaintenanceError
from ..._core.yaml_faults import located

# `config.connect` says what is missing.
with contextlib.suppress(ImportError):
    import yaml

LARGEST_KUBECONFIG = 16 * 2**20
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# A kubeconfig that has lost its line breaks, or that is in Base64, where it begins with "apiVersion" or "clusters".
_PASTED = re.compile(r"\b(apiVersion|clusters|users|server|token):\s|^\s*(YXBpVmVyc2lv|Y2x1c3RlcnM)")
_parsing = threading.Lock()


@dataclass(frozen=True)
class Context:
    """Its paths are absolute, and its empty fields are left out."""

    name: str
    cluster: Json
    user: Json

    def as_kubeconfig(self) -> Json:
        return {
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": "chosen", "user": "chosen"}}],
            "clusters": [{"name": "chosen", "cluster": self.cluster}],
            "users": [{"name": "chosen", "user": self.user}],
        }


@dataclass(frozen=True)
class _Document:
    content: Json
    folder: str = ""


def default_path() -> str | None:
    default = os.path.expanduser("~/.kube/config")
    return os.environ.get("KUBECONFIG") or (default if os.path.exists(default) else None)


def files_of(source: Any) -> list[str]:
    """Those that exist. A kubeconfig that is given as content has none."""
    parts = source.strip().split(os.pathsep) if _is_path(source) else []
    return [os.path.abspath(path) for path in map(os.path.expanduser, parts) if os.path.isfile(path)]


def unusable(source: Any, cause: object) -> MaintenanceError:
    return MaintenanceError(f"{_title(source)} cannot be used: {cause}. Check it with `kubectl config view`.")


def resolve(source: Any, name: str | None) -> Context:
    """Of several files, the first that has a current context, or an entry of some name, counts."""
    documents = _read(source) if _is_path(source) else [_Document(_parse(source, _title(source)))]
    named = [name, *(document.content.get("current-context") for document in documents)]
    if not (name := next(map(str, filter(None, named)), None)):
        raise unusable(source, "it has no current-context, and the option context is not set")
    if (context := _entry(documents, "context", name, source)) is None:
        known = (str(dig(item, "name")) for document in documents for item in document.content.get("contexts") or ())
        raise MaintenanceError(f"{_title(source)} has no context {name!r}. It has: {listing(known) or 'none'}.")
    cluster, user = (_entry(documents, kind, context.get(kind), source) or {} for kind in ("cluster", "user"))
    if not isinstance(cluster.get("server"), str):
        raise unusable(source, f"the context {name!r} leads to no cluster with a server")
    unverified = cluster.get("insecure-skip-tls-verify", False)
    if not isinstance(unverified, bool):
        raise unusable(source, "insecure-skip-tls-verify must be true or false, without quotes")
    if unverified and cluster.keys() & {"certificate-authority", "certificate-authority-data"}:
        raise unusable(source, "it has both a certificate authority and insecure-skip-tls-verify")
    return Context(name, copy.deepcopy(cluster), copy.deepcopy(user))


def _entry(documents: list[_Document], kind: str, name: object, source: Any) -> Json | None:
    for document in documents:
        for item in document.content.get(f"{kind}s") or ():
            if name is None or str(dig(item, "name")) != str(name):
                continue
            if not isinstance(fields := item.get(kind) or {}, dict) or (not fields and item.keys() - {"name", kind}):
                raise unusable(source, f"the fields of the {kind} {name!r} are not indented under `{kind}:`")
            return _anchored({key: value for key, value in fields.items() if value not in (None, "")}, document.folder)
    return None


def _anchored(fields: Json, folder: str) -> Json:
    fields |= {key: os.path.join(folder, str(fields[key])) for key in _PATHS if key in fields}
    # A bare name is looked for in PATH.
    if os.sep in (command := str(dig(fields, "exec", "command"))):
        fields["exec"] = fields["exec"] | {"command": os.path.join(folder, command)}
    return fields


def _is_path(source: Any) -> bool:
    if not isinstance(source, str):
        return False
    return "\n" not in source.strip() and not source.lstrip().startswith("{") and not _PASTED.search(source)


def _title(source: Any) -> str:
    return f"The kubeconfig {source[:200]}" if _is_path(source) else "The kubeconfig"


def _read(paths: str) -> list[_Document]:
    if not (files := [Path(file) for file in files_of(paths)]):
        raise MaintenanceError(f"{_title(paths)} does not exist where this task runs. Check the path.")
    try:
        if any(file.stat().st_size > LARGEST_KUBECONFIG for file in files):
            raise MaintenanceError(f"{_title(paths)} is over 16 MiB. Check that it is the right file.")
        contents = [(file, file.read_bytes()) for file in files]
    except OSError as error:
        raise MaintenanceError(f"Cannot read the kubeconfig {paths}: {error.strerror}. Check its owner.") from None
    with _parsing:
        return [_document(file, content) for file, content in contents]


@functools.lru_cache(maxsize=1024)
def _document(file: Path, content: bytes) -> _Document:
    """A fleet's clusters may share one file with hundreds of contexts, which takes seconds to parse."""
    return _Document(_parse(content, _title(str(file))), str(file.parent))


def _parse(source: Any, where: str) -> Json:
    if isinstance(source, (str, bytes)):
        try:
            source = yaml.safe_load(source) or {}
        except yaml.YAMLError as error:
            place = located(error, source if isinstance(source, str) else source.decode(errors="replace"))
            raise MaintenanceError(f"{where} is not valid YAML{place}. Repair it, or fetch it again.") from None
    lists = ("clusters", "contexts", "users")
    if not isinstance(source, dict) or not all(isinstance(source.get(key) or [], list) for key in lists):
        raise MaintenanceError(f"{where} is not a kubeconfig: it needs lists of clusters, contexts and users.")
    document: Json = json.loads(json.dumps(source, default=str))
    return document
