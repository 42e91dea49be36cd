"""The logins in the controller's environment, as options for a module that runs on a bastion.

Without them the bastion would find no cluster, and its nodes would pass for hosts that need no drain.
"""

from __future__ import annotations

import base64
import os
from collections.abc import Collection

from ..module_utils._clients.http import CREDENTIALS, access
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS, chosen_settings
from ..module_utils._clients.kube.kubeconfig import LARGEST_KUBECONFIG, Context, files_of, resolve
from ..module_utils._core.data import Json, dig
from ..module_utils._core.errors import MaintenanceError

_SYSTEMS = ("kytos", "alertmanager")


def with_ambient_logins(spec: Json, arguments: Json, task_environment: Collection[str]) -> Json:
    """What the task's own `environment` sets is meant for the bastion, and gets there by itself."""
    arguments = dict(arguments)
    left_alone = {name.partition("_")[0].lower() for name in task_environment if _is_login(name)}
    if spec.keys() >= CLUSTER_OPTIONS.keys() and "k8s" not in left_alone:
        inherited = {name: value for name, value in chosen_settings(arguments).items() if name not in arguments}
        arguments |= _with_files_inlined(inherited, arguments)
    systems = [system for system in _SYSTEMS if system not in left_alone]
    for name in spec.keys() & arguments.keys():
        if dig(spec[name], "context", "logins") and isinstance(arguments[name], dict):
            arguments[name] = _with_logins(arguments[name], systems)
    return _with_logins(arguments, [system for system in systems if f"{system}_token" in spec])


def _is_login(variable: str) -> bool:
    logins = (f"{system}_{name}".upper() for system in _SYSTEMS for name in CREDENTIALS)
    return variable.startswith("K8S_AUTH_") or variable in logins


def _with_logins(options: Json, systems: list[str]) -> Json:
    options = dict(options)
    for system in systems:
        found = access(options, system)
        options |= {f"{system}_{name}": found[name] for name in CREDENTIALS if found[name]}
    return options


def _with_files_inlined(inherited: Json, given: Json) -> Json:
    """A path that the controller does not have is passed on, as one that the bastion may have."""
    settings = dict(inherited)
    if "kubeconfig" in settings:
        if files_of(settings["kubeconfig"]):
            context = resolve(settings["kubeconfig"], (settings | given).get("context"))
            settings["kubeconfig"] = _self_contained(context).as_kubeconfig()
    elif "host" in settings and "context" not in settings | given:
        # A certificate can travel only inside a kubeconfig.
        cluster = {"server": settings["host"]} | _inlined(settings, {"ca_cert": "certificate-authority-data"})
        user = _inlined(settings, {"client_cert": "client-certificate-data", "client_key": "client-key-data"})
        settings["kubeconfig"] = Context("job", cluster, user).as_kubeconfig()
    return settings


def _self_contained(context: Context) -> Context:
    cluster, user = dict(context.cluster), dict(context.user)
    keys = {key: f"{key}-data" for key in ("certificate-authority", "client-certificate", "client-key")}
    if token := _content(user.get("tokenFile", "")).decode("utf-8-sig", errors="replace").strip():
        user["token"] = token
        del user["tokenFile"]
    return Context(context.name, _inlined(cluster, keys) | cluster, _inlined(user, keys) | user)


def _inlined(settings: Json, keys: dict[str, str]) -> Json:
    """Takes the files that it could read out of `settings`."""
    data = {}
    for option, key in keys.items():
        if option in settings and (content := _content(settings[option])):
            data[key] = base64.b64encode(content).decode()
            del settings[option]
    return data


def _content(path: str) -> bytes:
    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST_KUBECONFIG + 1)
    except OSError as error:
        raise MaintenanceError(f"Cannot read {path} for the bastion: {error.strerror}. Check its owner.") from None
    if len(content) > LARGEST_KUBECONFIG:
        raise MaintenanceError(f"{path} is over 16 MiB. Check the K8S_AUTH_* variable that names it.")
    return content
