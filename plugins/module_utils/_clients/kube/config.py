"""From the cluster options, or the environment, to an authenticated connection pool."""

from __future__ import annotations

import json
import os
import socket
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._core.data import Json, dig, listing
from ..._core.errors import MaintenanceError, MissingLibrary
from ..._core.run import Run

try:
    import yaml
    from kubernetes import config as kube_config
    from kubernetes.client import Configuration
    from kubernetes.client.rest import RESTClientObject

    INSTALLED = True
except ImportError:
    INSTALLED = False

CLUSTER_OPTIONS: Json = {
    "kubeconfig": {"type": "raw", "no_log": False},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path"},
    "client_cert": {"type": "path"},
    "client_key": {"type": "path", "no_log": False},
    "validate_certs": {"type": "bool"},
    "proxy": {"type": "str"},
}
LARGEST_KUBECONFIG = 16 * 2**20
CONNECTIONS = 32

_loading = threading.Lock()
_VARIABLES = {
    "kubeconfig": "K8S_AUTH_KUBECONFIG",
    "context": "K8S_AUTH_CONTEXT",
    "host": "K8S_AUTH_HOST",
    "api_key": "K8S_AUTH_API_KEY",
    "ca_cert": "K8S_AUTH_SSL_CA_CERT",
    "client_cert": "K8S_AUTH_CERT_FILE",
    "client_key": "K8S_AUTH_KEY_FILE",
    "validate_certs": "K8S_AUTH_VERIFY_SSL",
    "proxy": "K8S_AUTH_PROXY",
}
_OVERRIDES = {
    "host": "host",
    "ca_cert": "ssl_ca_cert",
    "client_cert": "cert_file",
    "client_key": "key_file",
    "validate_certs": "verify_ssl",
    "proxy": "proxy",
}


@dataclass(frozen=True)
class Connection:
    host: str
    pool: Any
    configuration: Any

    def authorization(self) -> str | None:
        """Asked for each request, as the library renews a token that is about to expire."""
        value: str | None = dig(self.configuration.auth_settings(), "BearerToken", "value")
        return value


def chosen_settings(options: Json) -> Json:
    """The options, completed by K8S_AUTH_* only where that cannot join one cluster's address to another's token."""
    given = {name: options[name] for name in CLUSTER_OPTIONS if options.get(name) not in (None, "")}
    inherited: Json = {name: os.environ[key] for name, key in _VARIABLES.items() if os.environ.get(key)}
    if "validate_certs" in inherited:
        inherited["validate_certs"] = inherited["validate_certs"].lower() not in ("false", "no", "off", "0")
    if given.keys() & {"kubeconfig", "host", "api_key", "client_cert"}:
        return given
    if "context" in given:
        inherited = {name: inherited[name] for name in ("kubeconfig", "proxy") if name in inherited}
    return {**inherited, **given}


def is_configured(options: Json) -> bool:
    """Whether anything names a cluster: the options, the environment, the default kubeconfig or a pod's account."""
    named = chosen_settings(options).keys() & {"kubeconfig", "host", "context"}
    return bool(named or _default_kubeconfig() or os.environ.get("KUBERNETES_SERVICE_HOST"))


def connect(options: Json, run: Run, scratch: str) -> Connection:
    """`scratch` is a private folder, for the keys that the library can only read from files."""
    if not INSTALLED:
        raise MissingLibrary("kubernetes")
    settings = chosen_settings(options)
    configuration = Configuration()
    if "kubeconfig" in settings or "context" in settings or "host" not in settings:
        with _loading:
            # The library would reuse a key file from another connection's folder, which may be removed first.
            getattr(kube_config.kube_config, "_temp_files", {}).clear()
            _load_identity(settings, configuration, run, scratch)
    for option, attribute in _OVERRIDES.items():
        if option in settings:
            setattr(configuration, attribute, settings[option])
    if "api_key" in settings:
        configuration.refresh_api_key_hook = None
        configuration.api_key = dict.fromkeys(("BearerToken", "authorization"), f"Bearer {settings['api_key'].strip()}")
    host = _checked_address(str(configuration.host), run)
    if configuration.proxy:
        _checked_address(configuration.proxy, run)
    for path in filter(None, (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)):
        if not os.path.isfile(path):
            shown = "given as text" if "-----BEGIN" in path else path
            raise MaintenanceError(f"The certificate or key {shown} is not a file. Give the path of a PEM file.")
    _check_certificates(configuration)
    configuration.connection_pool_maxsize = CONNECTIONS
    configuration.socket_options = _socket_options()
    connection = Connection(host, RESTClientObject(configuration).pool_manager, configuration)
    token = (connection.authorization() or "").partition(" ")[2]
    run.hide(token)
    if not (token.isascii() and token.isprintable()):
        raise MaintenanceError("The cluster's token holds a line break or an accented character. Paste it again.")
    return connection


def _check_certificates(configuration: Any) -> None:
    """A damaged one would otherwise pass for a cluster that cannot be reached."""
    context, what = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "CA certificate"
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
        if configuration.cert_file:
            what = "client certificate or its key"
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError as error:
        cause = getattr(error, "reason", None) or error.strerror
        raise MaintenanceError(
            f"The cluster's {what} cannot be used ({cause}). Fetch it again, as plain PEM."
        ) from None


def _checked_address(address: str, run: Run) -> str:
    address = address.strip().rstrip("/")
    try:
        parts = urlsplit(address if "://" in address else f"https://{address}")
        run.hide(parts.password)
        if parts.hostname and parts.port != 0 and parts.scheme.startswith(("http", "socks")):
            return parts.geturl()
    except ValueError:
        pass
    raise MaintenanceError(f"{address.rpartition('@')[2]!r} is not an address. Write it as https://host:port.")


def _socket_options() -> list[tuple[int, int, int]]:
    """Keep-alives end a watch whose server was reset, which closes no connection."""
    timings = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 5}
    tcp = [(int(socket.IPPROTO_TCP), getattr(socket, k), value) for k, value in timings.items() if hasattr(socket, k)]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *tcp]


def _default_kubeconfig() -> str | None:
    default = os.path.expanduser("~/.kube/config")
    return os.environ.get("KUBECONFIG") or (default if os.path.exists(default) else None)


def _load_identity(settings: Json, configuration: Any, run: Run, scratch: str) -> None:
    if "api_key" in settings and not settings.keys() & {"kubeconfig", "context"}:
        raise MaintenanceError("api_key is set, but not the cluster that it belongs to. Set host too.")
    source = settings.get("kubeconfig") or _default_kubeconfig()
    if source is None:
        try:
            kube_config.load_incluster_config(client_configuration=configuration)
        except kube_config.ConfigException:
            raise MaintenanceError(
                "No cluster is configured. Set kubeconfig, or host and api_key, or the K8S_AUTH_* variables."
            ) from None
        return
    is_path = isinstance(source, str) and "\n" not in source.strip() and not source.lstrip().startswith("{")
    where = f"The kubeconfig {source}" if is_path else "The kubeconfig"
    documents = _read(source.strip()) if is_path else [_parse(source, where)]
    contexts = [str(dig(item, "name")) for document in documents for item in document.get("contexts") or ()]
    context = settings.get("context")
    if context and context not in contexts:
        raise MaintenanceError(f"{where} has no context {context!r}. It has: {listing(contexts) or 'none'}.")
    for user in (item for document in documents for item in document.get("users") or ()):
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
            # The parser's own message quotes the line, which may hold a token.
            mark = getattr(error, "problem_mark", None)
            place = f" at line {mark.line + 1}" if mark else ""
            raise MaintenanceError(f"{where} is not valid YAML{place}. Repair it, or fetch it again.") from None
    lists = ("clusters", "contexts", "users")
    if not isinstance(source, dict) or not all(isinstance(source.get(key) or [], list) for key in lists):
        raise MaintenanceError(f"{where} is not a kubeconfig: it needs lists of clusters, contexts and users.")
    document: Json = json.loads(json.dumps(source, default=str))
    return document
