"""Asks etcd for its members and their health. It only reads.

It speaks gRPC, since RKE2 and k3s serve etcd's JSON gateway on the host's loopback address only.
"""

from __future__ import annotations

import contextlib
import os
import ssl
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .._core.data import Json
from .._core.errors import MaintenanceError, MissingLibrary
from .._core.run import Run
from . import proxy

ETCD_OPTIONS: Json = {
    "etcd_endpoints": {"type": "list", "elements": "str"},
    "etcd_ca_cert": {"type": "path"},
    "etcd_client_cert": {"type": "path"},
    "etcd_client_key": {"type": "path", "no_log": False},
}
MOST_ENDPOINTS = 32
LARGEST_PEM = 2**20

_PATIENCE = 5.0
_STATUS = "/etcdserverpb.Maintenance/Status"
_MEMBER_LIST = "/etcdserverpb.Cluster/MemberList"

# A protobuf message: the values of each field, by its number in etcd's rpc.proto.
Fields = defaultdict[int, list[Any]]


@dataclass(frozen=True, slots=True)
class EtcdMember:
    id: str
    # Empty until the member has started once.
    name: str
    peer_hosts: tuple[str, ...] = ()
    learner: bool = False
    # Why it is of no use now, as the end of a sentence.
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class _Status:
    cluster: int
    member: int
    has_leader: bool
    learner: bool
    alarms: tuple[str, ...]


class _NoAnswer(MaintenanceError):
    pass


def ask_etcd(options: Json, run: Run) -> list[EtcdMember] | None:
    """None where no endpoints are given."""
    if not (endpoints := _endpoints(options)):
        return None
    client = _Client(options, run)
    answers = client.statuses(endpoints)
    statuses = {url: status for url, status in answers.items() if isinstance(status, _Status)}
    if len({status.cluster for status in statuses.values()}) > 1:
        raise MaintenanceError("etcd_endpoints belong to different etcd clusters. Give those of this cluster only.")
    # A learner refuses to list, and a member without a leader may hold an old list.
    voters = sorted((url for url in statuses if not statuses[url].learner), key=lambda u: not statuses[u].has_leader)
    if not voters:
        causes = "; ".join(f"{url}: {'a learner' if url in statuses else answers[url]}" for url in endpoints)
        raise MaintenanceError(
            f"No voting etcd member answered ({causes}). Check etcd_endpoints, the network, and that etcd_ca_cert, "
            "etcd_client_cert and etcd_client_key are etcd's own."
        )
    run.guard()
    listed = client.members(voters)
    cluster = statuses[voters[0]].cluster
    heard = {status.member: status for status in statuses.values()}
    others = {url.decode() for entry in listed if _last(entry, 1) not in heard for url in entry[4]} - set(endpoints)
    for status in client.statuses(others).values():
        if isinstance(status, _Status) and status.cluster == cluster:
            heard[status.member] = status
    return [_member(entry, heard.get(_last(entry, 1))) for entry in listed]


def _member(entry: Fields, status: _Status | None) -> EtcdMember:
    if status is None:
        trouble = "does not answer as an etcd member"
    elif not status.has_leader:
        trouble = "has no etcd leader"
    else:
        trouble = f"has an etcd alarm ({', '.join(status.alarms)})" if status.alarms else ""
    hosts = tuple(urlsplit(url.decode()).hostname or "" for url in entry[3])
    return EtcdMember(f"{_last(entry, 1):x}", _last(entry, 2, b"").decode(), hosts, bool(_last(entry, 5)), trouble)


def _endpoints(options: Json) -> list[str]:
    given = [url.strip().rstrip("/") for url in options.get("etcd_endpoints") or () if url and url.strip()]
    if len(given) > MOST_ENDPOINTS:
        raise MaintenanceError(f"etcd_endpoints has {len(given)} entries. Give at most {MOST_ENDPOINTS}.")
    for position, url in enumerate(given, 1):
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port and "@" not in parts.netloc
        except ValueError:
            sound = False
        if not sound or url != f"{parts.scheme}://{parts.netloc}":
            raise MaintenanceError(f"Entry {position} of etcd_endpoints is not valid. Write it as https://HOST:2379.")
    return list(dict.fromkeys(given))


class _Client:
    def __init__(self, options: Json, run: Run) -> None:
        # No child of ours uses gRPC, whose fork handlers can hang; and its log would only repeat our errors.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        try:
            # Imported here, as most runs never ask etcd and gRPC should not be loaded before Ansible forks.
            import grpc
        except ImportError:
            raise MissingLibrary("grpcio") from None
        self._grpc = grpc
        self._run = run
        self._credentials = grpc.ssl_channel_credentials(*_certificates(options))

    def statuses(self, urls: Iterable[str]) -> dict[str, _Status | _NoAnswer]:
        urls = list(urls)
        with ThreadPoolExecutor(MOST_ENDPOINTS) as pool:
            return dict(zip(urls, pool.map(self._status, urls), strict=True))

    def members(self, urls: list[str]) -> list[Fields]:
        """From the first that answers: one may go down between two questions."""
        for url in urls:
            with contextlib.suppress(_NoAnswer):
                return [_fields(entry) for entry in self._call(url, _MEMBER_LIST)[2]]
        raise MaintenanceError("No etcd member would list the members. Check etcd's health, and run this again.")

    def _call(self, url: str, method: str) -> Fields:
        parts, grpc = urlsplit(url), self._grpc
        target, through = f"dns:///{parts.netloc}", proxy.chosen(url, self._run)
        # gRPC can use no other kind of proxy.
        settings = [("grpc.http_proxy", through) if through.startswith("http://") else ("grpc.enable_http_proxy", 0)]
        if parts.scheme == "https":
            channel = grpc.secure_channel(target, self._credentials, settings)
        else:
            channel = grpc.insecure_channel(target, settings)
        try:
            with channel:
                return _fields(channel.unary_unary(method)(b"", timeout=_PATIENCE))
        except grpc.RpcError as error:
            cause = str(error.details()).rpartition("last error: ")[2]
            raise _NoAnswer(cause) from None

    def _status(self, url: str) -> _Status | _NoAnswer:
        try:
            status = self._call(url, _STATUS)
        except _NoAnswer as silence:
            return silence
        header = _fields(_last(status, 1, b""))
        alarms = tuple(text.decode(errors="replace").strip() for text in status[8])
        return _Status(_last(header, 1), _last(header, 2), bool(_last(status, 4)), bool(_last(status, 10)), alarms)


def _certificates(options: Json) -> list[bytes | None]:
    """The CA, the key and the certificate. Python checks them first, as gRPC would only fail to connect."""
    ca, key, cert = paths = [options.get(f"etcd_{name}") for name in ("ca_cert", "client_key", "client_cert")]
    if bool(key) != bool(cert):
        raise MaintenanceError("Give etcd_client_cert and etcd_client_key together.")
    contents = [_pem(path) if path else None for path in paths]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
    except ssl.SSLError:
        raise MaintenanceError(f"etcd_ca_cert {ca} holds no certificate. Give etcd's CA in PEM form.") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise MaintenanceError(
            f"{cert} and {key} are not a certificate and its key. Give etcd's client pair in PEM form, unencrypted."
        ) from None
    return contents


def _pem(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(LARGEST_PEM + 1)
    except (OSError, ValueError) as error:
        shown = "a PEM text given as a path" if "-----BEGIN" in path else path
        cause = getattr(error, "strerror", "it is not a path")
        raise MaintenanceError(f"Cannot read {shown}: {cause}. Give the path of a file where this task runs.") from None
    if len(content) > LARGEST_PEM:
        raise MaintenanceError(f"{path} is over {LARGEST_PEM} bytes, too large for a PEM file. Check the path.")
    return content


def _fields(message: bytes) -> Fields:
    """The two replies that we read hold only integers and byte strings, which spares us generated code."""
    fields: Fields = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value, at = _varint(message, at)
        if tag & 7 == 0:
            fields[tag >> 3].append(value)
        elif tag & 7 == 2 and at + value <= len(message):
            fields[tag >> 3].append(message[at : at + value])
            at += value
        else:
            raise _NoAnswer("the reply is not etcd's")
    return fields


def _varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise _NoAnswer("the reply is not etcd's")


def _last(fields: Fields, number: int, default: Any = 0) -> Any:
    return fields[number][-1] if fields[number] else default
