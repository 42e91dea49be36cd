"""A real image registry, Debian's docker-registry, behind TLS and a token service."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
import ssl
import time
from pathlib import Path

import urllib3
import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from .api import Json
from .pki import Authority
from .processes import Server, free_port
from .web import Reply, Request, WebServer

# The media types of a manifest, a list of them, and a configuration.
FORMATS = {
    "oci": (
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.config.v1+json",
    ),
    "docker": (
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.container.image.v1+json",
    ),
}
LAYER = b"the seed's one layer"


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry:
    """Anyone may pull from repositories under public/. The others need `pull_secret`."""

    def __init__(self, folder: Path, program: str) -> None:
        self.authority = Authority(folder / "pki")
        self.ca = str(self.authority.cert)
        self.host = f"127.0.0.1:{free_port()}"
        self.login = base64.b64encode(f"puller:{secrets.token_hex(8)}".encode()).decode()
        self.pull_secret = json.dumps({"auths": {self.host: {"auth": self.login}}})
        self.pair = self.authority.issue("registry")
        self._tokens = WebServer(self._grant, self.pair)
        self._pool = urllib3.PoolManager(ca_certs=self.ca, retries=False)
        token = {"realm": f"{self._tokens.url}/token", "service": "lab", "issuer": "lab", "rootcertbundle": self.ca}
        config = {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
            "http": {"addr": self.host, "tls": {"certificate": str(self.pair.cert), "key": str(self.pair.key)}},
            "auth": {"token": token},
        }
        (folder / "registry.yml").write_text(yaml.safe_dump(config))
        self.server = Server([program, "serve", folder / "registry.yml"], folder / "registry.log")

    def __enter__(self) -> Registry:
        self.server.start().wait_until(self._answers)
        return self

    def __exit__(self, *exception: object) -> None:
        self.server.stop()
        self._tokens.stop()

    def push(self, repository: str, labels: dict[str, str], style: str = "oci") -> str:
        """The new image's name."""
        self._manifest(repository, self._image(repository, labels, style, "amd64"), "latest")
        return f"{self.host}/{repository}:latest"

    def push_list(self, repository: str, labels: dict[str, dict[str, str]], style: str = "oci") -> str:
        """`labels` is by architecture. The name returned has the list's digest."""
        images = [
            self._manifest(repository, self._image(repository, own, style, architecture), architecture)
            | {"platform": {"architecture": architecture, "os": "linux"}}
            for architecture, own in labels.items()
        ]
        index = {"schemaVersion": 2, "mediaType": FORMATS[style][1], "manifests": images}
        return f"{self.host}/{repository}@{self._manifest(repository, index, 'latest')['digest']}"

    def _image(self, repository: str, labels: dict[str, str], style: str, architecture: str) -> Json:
        config = json.dumps({"architecture": architecture, "os": "linux", "config": {"Labels": labels}}).encode()
        return {
            "schemaVersion": 2,
            "mediaType": FORMATS[style][0],
            "config": self._blob(repository, config, FORMATS[style][2]),
            "layers": [self._blob(repository, LAYER, "application/vnd.oci.image.layer.v1.tar")],
        }

    def _blob(self, repository: str, data: bytes, media_type: str) -> Json:
        upload = self._send("POST", repository, f"https://{self.host}/v2/{repository}/blobs/uploads/")
        self._send("PUT", repository, f"{upload.headers['Location']}&digest={digest_of(data)}", data)
        return {"mediaType": media_type, "size": len(data), "digest": digest_of(data)}

    def _manifest(self, repository: str, manifest: Json, tag: str) -> Json:
        data = json.dumps(manifest).encode()
        self._send(
            "PUT", repository, f"https://{self.host}/v2/{repository}/manifests/{tag}", data, manifest["mediaType"]
        )
        return {"mediaType": manifest["mediaType"], "size": len(data), "digest": digest_of(data)}

    def _send(
        self, method: str, repository: str, url: str, data: bytes = b"", media_type: str = "application/octet-stream"
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {self._token(repository, ['pull', 'push'])}", "Content-Type": media_type}
        response = self._pool.urlopen(method, url, body=data, headers=headers)
        if response.status >= 300:
            raise RuntimeError(f"{method} {url}: {response.status} {response.data!r}")
        return response

    def _answers(self) -> bool:
        try:
            return self._pool.request("GET", f"https://{self.host}/v2/").status == 401
        except urllib3.exceptions.HTTPError:
            return False

    def _grant(self, request: Request) -> Reply:
        repository, given = request.query["scope"][0].split(":")[1], request.headers.get("Authorization")
        if given and given != f"Basic {self.login}":
            return Reply(401, {"errors": [{"code": "UNAUTHORIZED"}]})
        return Reply(
            200, {"token": self._token(repository, ["pull"] if given or repository.startswith("public/") else [])}
        )

    def _token(self, repository: str, actions: list[str]) -> str:
        def encoded(data: bytes) -> str:
            return base64.urlsafe_b64encode(data).decode().rstrip("=")

        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self.pair.cert.read_text())).decode()]
        moment, access = int(time.time()), [{"type": "repository", "name": repository, "actions": actions}]
        claims = {"iss": "lab", "aud": "lab", "nbf": moment - 60, "exp": moment + 600, "access": access}
        text = ".".join(
            encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ES256", "x5c": chain}, claims)
        )
        key = serialization.load_pem_private_key(self.pair.key.read_bytes(), None)
        numbers = utils.decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{text}.{encoded(b''.join(number.to_bytes(32) for number in numbers))}"
