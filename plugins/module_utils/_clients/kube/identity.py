"""Who we are to the API server: the user of a kubeconfig's context, or a pod's own account."""

from __future__ import annotations

import contextlib
import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..._core.data import Json
from ..._core.errors import MaintenanceError
from ..._core.run import Run
from ..urls import with_scheme
from . import kubeconfig

# `config.connect` says what is missing.
with contextlib.suppress(ImportError):
    from kubernetes import config as kube_config

Headers = list[tuple[str, str]]

_loading = threading.Lock()


def load(settings: Json, configuration: Any, run: Run, scratch: str) -> Headers:
    """Returns the headers of any impersonation. `scratch` is a private folder, for keys that must be files."""
    if "api_key" in settings and not settings.keys() & {"kubeconfig", "context"}:
        raise MaintenanceError("api_key is set, but not the cluster that it belongs to. Set host too.")
    if (source := settings.get("kubeconfig") or kubeconfig.default_path()) is None:
        _load_pods_account(configuration)
        return []
    context = kubeconfig.resolve(source, settings.get("context"))
    if "context" not in settings and (files := kubeconfig.files_of(source)):
        _refuse_a_switch(os.pathsep.join(files), context.name, run)
    server = (settings.get("host") or context.cluster["server"]).strip()
    cluster = context.cluster | {"server": with_scheme(server, "https")}
    # Like kubectl, send no credential in clear text.
    user = {} if server.lower().startswith("http://") else _with_token_read(context.user, source)
    run.hide(*(user.get(key) for key in ("token", "password", "client-key-data")))
    try:
        with _loading:
            # The library would reuse a key file from another connection's folder, which may be removed first.
            # It has no public way to forget them, so requirements.txt bounds its version.
            getattr(kube_config.kube_config, "_temp_files", {}).clear()
            document = kubeconfig.Context(context.name, cluster, user).as_kubeconfig()
            kube_config.load_kube_config_from_dict(
                document, client_configuration=configuration, persist_config=False, temp_file_path=scratch
            )
    except (kube_config.ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise kubeconfig.unusable(source, error) from None
    if not user.keys() & {"exec", "auth-provider"}:
        # The library reads the whole environment again before each request, though only these two can renew a token.
        configuration.refresh_api_key_hook = None
    elif not (configuration.api_key or configuration.cert_file or settings.keys() & {"api_key", "client_cert"}):
        raise MaintenanceError(
            f"The login plugin of the context {context.name!r} gave no credential. Run `kubectl get nodes` to see why."
        )
    # Older releases of the library overlook it.
    configuration.proxy = str(cluster.get("proxy-url", "")) or None
    return _impersonation(context.user, source)


def _load_pods_account(configuration: Any) -> None:
    try:
        kube_config.load_incluster_config(client_configuration=configuration)
    except kube_config.ConfigException:
        raise MaintenanceError(
            "No cluster is configured. Set kubeconfig, or host and api_key, or the K8S_AUTH_* variables."
        ) from None


def _refuse_a_switch(files: str, current: str, run: Run) -> None:
    """`kubectl config use-context` in another terminal must not send the rest of a run to another cluster."""
    if (first := run.first_seen(files, current)) != current:
        raise MaintenanceError(
            f"The current context of {files} changed from {first!r} to {current!r} during this run. "
            "Name the context that is meant, or switch back, and run it again."
        )


def _with_token_read(user: Json, source: Any) -> Json:
    """A token file is newer than a token beside it, and usually ends in a newline."""
    user = dict(user)
    if path := user.pop("tokenFile", None):
        with contextlib.suppress(OSError, ValueError):
            user["token"] = Path(path).read_text(encoding="utf-8-sig").strip() or user.get("token")
        if not user.get("token"):
            raise kubeconfig.unusable(source, f"its tokenFile {path} is missing, unreadable or empty")
    return user


def _impersonation(user: Json, source: Any) -> Headers:
    """The library ignores these fields, and would act with all the rights of the account behind them."""
    name, uid, groups, extra = (user.get(key) for key in ("as", "as-uid", "as-groups", "as-user-extra"))
    if not (name or uid or groups or extra):
        return []
    if name and isinstance(extra := extra or {}, dict) and _are_names(list(extra)):
        fields = {"User": [name], "Uid": [uid] if uid else [], "Group": groups or []}
        fields |= {f"Extra-{quote(key, safe='')}": values for key, values in extra.items()}
        if all(map(_are_names, fields.values())):
            # http.client sends text as Latin-1, and the server reads UTF-8.
            return [
                (f"Impersonate-{field}", value.encode().decode("latin-1"))
                for field, values in fields.items()
                for value in values
            ]
    raise kubeconfig.unusable(
        source, "to impersonate, `as` needs a name, and `as-groups` and `as-user-extra` lists of names"
    )


def _are_names(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(v, str) and v.strip() and v.isprintable() for v in values)
