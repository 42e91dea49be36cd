"""From the cluster options, or the environment, to an authenticated connection pool."""

from __future__ import annotations

import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError, MissingLibrary
from ..._core.run import Run
from .. import proxy
from ..session import Session, tls_context
from ..urls import with_scheme
from . import identity, kubeconfig, sharing

try:
    # The whole package, as its client still imports after the rest has failed for want of PyYAML.
    import kubernetes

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
CONNECTIONS = 32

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
    session: Session
    configuration: Any
    # With the host, what tells one cluster from another.
    proxy: str | None
    ca: bytes | None
    impersonation: identity.Headers
    # None for a module by itself.
    shared: sharing.SharedCluster | None

    def stands_in_for(self, other: Connection) -> bool:
        """Whether only the credentials differ."""
        return (self.host, self.proxy, self.impersonation) == (other.host, other.proxy, other.impersonation)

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
    return bool(named or kubeconfig.default_path() or os.environ.get("KUBERNETES_SERVICE_HOST"))


def connect(options: Json, run: Run) -> Connection:
    if not INSTALLED:
        raise MissingLibrary("kubernetes")
    # A kubeconfig's inline key is on disk only until it is loaded, so a run that is killed later leaves no copy.
    with tempfile.TemporaryDirectory(prefix="edgeops-") as scratch:
        # A login plugin that renews its certificate makes the folder again.
        run.cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        configuration, impersonation = _configured(chosen_settings(options), run, scratch)
        host = _checked_address(str(configuration.host), run)
        through = proxy.chosen(host, run, configuration.proxy)
        _require_files(configuration)
        key = (host, through, tuple(impersonation), _tls_key(configuration))
        shared = sharing.borrow(key, run, lambda owner: _session(configuration, through, owner))
        session = shared.session if shared else _session(configuration, through, run)
        ca = configuration.ssl_ca_cert and Path(configuration.ssl_ca_cert).read_bytes()
    connection = Connection(host, session, configuration, through or None, ca, impersonation, shared)
    token = (connection.authorization() or "").partition(" ")[2]
    run.hide(token)
    if not (token.isascii() and token.isprintable()):
        raise MaintenanceError("The cluster's token holds a line break or an accented character. Paste it again.")
    return connection


def _configured(settings: Json, run: Run, scratch: str) -> tuple[Any, identity.Headers]:
    configuration, impersonation = kubernetes.client.Configuration(), []
    # Some releases of the library take it from the environment, by other rules than kubectl's.
    configuration.proxy = None
    if "kubeconfig" in settings or "context" in settings or "host" not in settings:
        impersonation = identity.load(settings, configuration, run, scratch)
    for option, attribute in _OVERRIDES.items():
        if option in settings:
            setattr(configuration, attribute, settings[option])
    if "api_key" in settings:
        configuration.refresh_api_key_hook = None
        configuration.api_key = dict.fromkeys(("BearerToken", "authorization"), f"Bearer {settings['api_key'].strip()}")
    return configuration, impersonation


def _tls_files(configuration: Any) -> tuple[str | None, str | None, str | None]:
    return configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file


def _require_files(configuration: Any) -> None:
    for path in filter(None, _tls_files(configuration)):
        if not os.path.isfile(path):
            shown = "given as text" if "-----BEGIN" in path else path
            raise MaintenanceError(f"The certificate or key {shown} is not a file. Give the path of a PEM file.")
        if not os.access(path, os.R_OK):
            raise MaintenanceError(f"The certificate or key {path} cannot be read. Check its permissions.")


def _tls_key(configuration: Any) -> Hashable:
    """Equal where two connections trust the same server, and show it the same certificate."""
    digests = tuple(path and hashlib.sha256(Path(path).read_bytes()).digest() for path in _tls_files(configuration))
    return digests, bool(configuration.verify_ssl), configuration.tls_server_name


def _session(configuration: Any, through: str, run: Run) -> Session:
    ca, cert, key = _tls_files(configuration)
    # Now, while a kubeconfig's inline key is still on disk.
    context = tls_context("The cluster", ca, bool(configuration.verify_ssl), cert, key)
    settings: Json = {"maxsize": CONNECTIONS, "socket_options": _socket_options()}
    if configuration.tls_server_name:
        settings["server_hostname"] = configuration.tls_server_name
    return Session(run, lambda: context, through, **settings)


def _checked_address(address: str, run: Run) -> str:
    address = address.strip().rstrip("/")
    try:
        parts = urlsplit(with_scheme(address, "https"))
        run.hide(parts.password)
        if parts.hostname and parts.port != 0 and parts.scheme.startswith("http"):
            return parts.geturl()
    except ValueError:
        pass
    raise MaintenanceError(f"{address.rpartition('@')[2]!r} is not an address. Write it as https://host:port.")


def _socket_options() -> list[tuple[int, int, int]]:
    """Keep-alives end a watch whose server was reset, which closes no connection."""
    timings = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 5}
    tcp = [(int(socket.IPPROTO_TCP), getattr(socket, k), value) for k, value in timings.items() if hasattr(socket, k)]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *tcp]
