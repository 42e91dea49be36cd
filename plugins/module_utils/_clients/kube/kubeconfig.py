"""Reading a kubeconfig, or a pod's own account, with errors that never quote a secret."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..._core.data import Json, dig, listing
from ..._core.errors import MaintenanceError
from ..._core.run import Run
from ..._core.yaml_faults import located

# `config.connect` says what is missing.
with contextlib.suppress(ImportError):
    import yaml
    from kubernetes import config as kube_config

Headers = list[tuple[str, str]]

LARGEST_KUBECONFIG = 16 * 2**20
_loading = threading.Lock()


def default_path() -> str | None:
    default = os.path.expanduser("~/.kube/config")
    return os.environ.get("KUBECONFIG") or (default if os.path.exists(default) else None)


def load_identity(settings: Json, configuration: Any, run: Run, scratch: str) -> Headers:
    """Returns the headers of any impersonation. `scratch` is a private folder, for keys that must be files."""
    with _loading:
        # The library would reuse a key file from another connection's folder, which may be removed first.
        getattr(kube_config.kube_config, "_temp_files", {}).clear()
        return _load(settings, configuration, run, scratch)


def _load(settings: Json, configuration: Any, run: Run, scratch: str) -> Headers:
    if "api_key" in settings and not settings.keys() & {"kubeconfig", "context"}:
        raise MaintenanceError("api_key is set, but not the cluster that it belongs to. Set host too.")
    source = settings.get("kubeconfig") or default_path()
    if source is None:
        try:
            kube_config.load_incluster_config(client_configuration=configuration)
        except kube_config.ConfigException:
            raise MaintenanceError(
                "No cluster is configured. Set kubeconfig, or host and api_key, or the K8S_AUTH_* variables."
            ) from None
        return []
    is_path = isinstance(source, str) and "\n" not in source.strip() and not source.lstrip().startswith("{")
    where = f"The kubeconfig {source}" if is_path else "The kubeconfig"
    documents = _read(source.strip()) if is_path else [_parse(source, where)]
    contexts = _merged(documents, "context")
    # Of several files kubectl follows the first that has a current context, and the library the last.
    named = [settings.get("context"), *(document.get("current-context") for document in documents)]
    context = next(map(str, filter(None, named)), None)
    if context and context not in contexts:
        raise MaintenanceError(f"{where} has no context {context!r}. It has: {listing(contexts) or 'none'}.")
    users = [item for document in documents for item in document.get("users") or ()]
    for user in users:
        run.hide(*(dig(user, "user", key) for key in ("token", "password", "client-key-data")))
    common = {"context": context, "client_configuration": configuration, "temp_file_path": scratch}
    try:
        if is_path:
            paths = os.pathsep.join(map(os.path.expanduser, source.strip().split(os.pathsep)))
            kube_config.load_kube_config(paths, persist_config=False, **common)
        else:
            kube_config.load_kube_config_from_dict(documents[0], persist_config=False, **common)
    except (kube_config.ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise MaintenanceError(f"{where} cannot be used: {error}. Check it with `kubectl config view`.") from None
    # The library reads the whole environment again before each request, though only these two can renew a token.
    if not any(dig(user, "user", source) for user in users for source in ("exec", "auth-provider")):
        configuration.refresh_api_key_hook = None
    chosen = contexts.get(context or "")
    cluster, user = (_merged(documents, kind).get(str(dig(chosen, kind))) for kind in ("cluster", "user"))
    # Older releases of the library overlook it.
    configuration.proxy = str(dig(cluster, "proxy-url") or "") or None
    return _impersonation(user, where)


def _impersonation(user: Any, where: str) -> Headers:
    """The library ignores these fields, and would act with all the rights of the account behind them."""
    name, uid, groups, extra = (dig(user, key) for key in ("as", "as-uid", "as-groups", "as-user-extra"))
    if not (name or uid or groups or extra):
        return []
    if name and isinstance(extra or {}, dict):
        fields = {"User": [name], "Uid": [uid] if uid else [], "Group": groups or []}
        fields |= {f"Extra-{quote(key, safe='')}": values for key, values in (extra or {}).items()}
        if all(map(_are_names, fields.values())):
            # http.client sends text as Latin-1, and the server reads UTF-8.
            return [
                (f"Impersonate-{field}", value.encode().decode("latin-1"))
                for field, values in fields.items()
                for value in values
            ]
    raise MaintenanceError(
        f"{where} does not say whom to impersonate. Give its user `as` with a name, "
        "and lists of names in any `as-groups` and `as-user-extra`."
    )


def _are_names(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(v, str) and v.strip() and v.isprintable() for v in values)


def _merged(documents: list[Json], kind: str) -> Json:
    """Contexts, clusters or users by name. The first of a name counts."""
    found: Json = {}
    for document in documents:
        for item in document.get(f"{kind}s") or ():
            found.setdefault(str(dig(item, "name")), dig(item, kind))
    return found


def _read(paths: str) -> list[Json]:
    files = [path for part in paths.split(os.pathsep) if (path := Path(part).expanduser()) and os.path.isfile(path)]
    if not files:
        raise MaintenanceError(f"The kubeconfig {paths[:200]} does not exist where this task runs. Check the path.")
    try:
        if any(file.stat().st_size > LARGEST_KUBECONFIG for file in files):
            raise MaintenanceError(f"The kubeconfig {paths} is over 16 MiB. Check that it is the right file.")
        return [_parse(file.read_bytes(), f"The kubeconfig {file}") for file in files]
    except OSError as error:
        raise MaintenanceError(f"Cannot read the kubeconfig {paths}: {error.strerror}. Check its owner.") from None


def _parse(source: Any, where: str) -> Json:
    if isinstance(source, (str, bytes)):
        try:
            source = yaml.safe_load(source)
        except yaml.YAMLError as error:
            place = located(error, source if isinstance(source, str) else source.decode(errors="replace"))
            raise MaintenanceError(f"{where} is not valid YAML{place}. Repair it, or fetch it again.") from None
    lists = ("clusters", "contexts", "users")
    if not isinstance(source, dict) or not all(isinstance(source.get(key) or [], list) for key in lists):
        raise MaintenanceError(f"{where} is not a kubeconfig: it needs lists of clusters, contexts and users.")
    document: Json = json.loads(json.dumps(source, default=str))
    return document
