"""A real etcd of several members, which can be killed, added as learners, promoted and removed."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable
from pathlib import Path

import urllib3

from .api import Json
from .pki import Authority
from .processes import Server, free_port, until
from .programs import program


class EtcdRefusal(OSError):
    """No member would do it just now."""


class Seat:
    """One host's addresses. The API server uses the plain one; the one with client certificates is advertised."""

    def __init__(self) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        self.secure_url = f"https://127.0.0.1:{free_port()}"
        self.peer_url = f"http://127.0.0.1:{free_port()}"
        self.member_name = ""
        self.server: Server | None = None


class EtcdCluster:
    """`founders` and `spares` are host names. A spare has addresses, and runs nothing until it joins."""

    def __init__(self, folder: Path, founders: Iterable[str], spares: Iterable[str] = ()) -> None:
        self._folder = folder
        self._founders = list(founders)
        self._http = urllib3.PoolManager(retries=False, timeout=3, maxsize=8)
        self._authority = Authority(folder / "pki")
        self._serving = self._authority.issue("etcd")
        self.seats = {host: Seat() for host in [*self._founders, *spares]}
        self.urls = [seat.url for seat in self.seats.values()]
        client = self._authority.issue("client")
        # What a module needs to ask this etcd.
        self.options = {
            "etcd_endpoints": [self.seats[host].secure_url for host in self._founders],
            "etcd_ca_cert": str(self._authority.cert),
            "etcd_client_cert": str(client.cert),
            "etcd_client_key": str(client.key),
        }

    def __enter__(self) -> EtcdCluster:
        for host in self._founders:
            self._name(host)
        peers = {self.seats[host].member_name: self.seats[host].peer_url for host in self._founders}
        try:
            for host in self._founders:
                self._start(host, peers, "new")
            until(lambda: all(map(self.healthy, self._founders)), "etcd to elect a leader")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for host in self.seats:
            self.kill(host)

    def kill(self, host: str) -> None:
        if server := self.seats[host].server:
            server.stop()

    def revive(self, host: str) -> None:
        if (server := self.seats[host].server) and not server.running:
            server.start()

    def running(self, host: str) -> bool:
        return bool((server := self.seats[host].server) and server.running)

    def healthy(self, host: str) -> bool:
        try:
            return "leader" in self._call(host, "maintenance/status", {})
        except EtcdRefusal:
            return False

    def members(self) -> dict[str, Json]:
        """etcd's own list, by host."""
        hosts = {seat.peer_url: host for host, seat in self.seats.items()}
        return {hosts[entry["peerURLs"][0]]: entry for entry in self._ask("cluster/member/list", {})["members"]}

    def voters(self) -> list[str]:
        return sorted(host for host, entry in self.members().items() if not entry.get("isLearner"))

    def add_learner(self, host: str) -> None:
        seat = self.seats[host]
        if host not in self.members():
            self._ask("cluster/member/add", {"peerURLs": [seat.peer_url], "isLearner": True})
        self.kill(host)
        self._name(host)
        peers = {self.seats[other].member_name: self.seats[other].peer_url for other in {*self.members(), host}}
        self._start(host, peers, "existing")

    def promote(self, host: str) -> None:
        """etcd refuses until the learner has caught up."""
        self._ask("cluster/member/promote", {"ID": self.members()[host]["ID"]})

    def remove(self, host: str) -> None:
        if entry := self.members().get(host):
            self._ask("cluster/member/remove", {"ID": entry["ID"]}, without=host)
        self.kill(host)
        self.seats[host].server = None

    def _name(self, host: str) -> None:
        self.seats[host].member_name = f"{host}-{secrets.token_hex(4)}"

    def _start(self, host: str, peers: dict[str, str], state: str) -> None:
        seat = self.seats[host]
        command = [
            program("etcd"),
            f"--name={seat.member_name}",
            f"--data-dir={self._folder / seat.member_name}",
            f"--listen-client-urls={seat.url},{seat.secure_url}",
            f"--advertise-client-urls={seat.secure_url}",
            f"--listen-peer-urls={seat.peer_url}",
            f"--initial-advertise-peer-urls={seat.peer_url}",
            f"--initial-cluster={','.join(f'{name}={url}' for name, url in peers.items())}",
            f"--initial-cluster-state={state}",
            f"--cert-file={self._serving.cert}",
            f"--key-file={self._serving.key}",
            f"--trusted-ca-file={self._authority.cert}",
            "--client-cert-auth",
            # etcd must not save the product from a bad removal.
            "--strict-reconfig-check=false",
            "--pre-vote",
            "--unsafe-no-fsync",
        ]
        seat.server = Server(command, self._folder / f"{host}.log", {"ETCD_UNSUPPORTED_ARCH": "arm64"}).start()

    def _ask(self, path: str, body: Json, without: str = "") -> Json:
        refusal = EtcdRefusal("no member runs")
        for host in (host for host in self.seats if host != without and self.running(host)):
            try:
                return self._call(host, path, body)
            except EtcdRefusal as error:
                refusal = error
        raise refusal

    def _call(self, host: str, path: str, body: Json) -> Json:
        try:
            response = self._http.request("POST", f"{self.seats[host].url}/v3/{path}", json=body)
        except urllib3.exceptions.HTTPError as error:
            raise EtcdRefusal(str(error)) from None
        if response.status != 200:
            raise EtcdRefusal(response.data.decode())
        return json.loads(response.data)
