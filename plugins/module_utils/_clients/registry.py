"""An image's labels, read from its registry without pulling a layer."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode, urljoin

from .._core.data import Json, dig
from .._core.errors import MaintenanceError
from .._core.run import Run
from .session import NoAnswer, Session, tls_context

# "user:password" in base64, by registry or by a path within one.
Logins = dict[str, str]

LARGEST_DOCUMENT = 4 * 2**20
_TIMEOUT = 5.0
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_ACCEPT = ", ".join(
    (
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    )
)
_DIGEST = r"sha256:[0-9a-f]{64}"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:docker://)?"
    r"(?:(?P<host>(?:localhost|\[[0-9a-fA-F:]+\]|[\w-]+(?:\.[\w-]+)+)(?::[0-9]{1,5})?|[\w-]+:[0-9]{1,5})/)?"
    rf"(?P<repository>{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>{_DIGEST}))?",
    re.ASCII,
)


class RegistryError(MaintenanceError):
    """`status` is the HTTP status, or 0 where there was no usable answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Reference:
    host: str
    repository: str
    # A tag or a digest.
    version: str

    @classmethod
    def parse(cls, image: str) -> Reference:
        if len(image) > 512 or not (match := _REFERENCE.fullmatch(image)):
            shown = image[:200] if "@" not in image else "with an @ in it"
            raise MaintenanceError(f"The image name {shown!r} is not valid. Write it as registry/repository:tag.")
        host, repository = match["host"] or "docker.io", match["repository"]
        if host == "docker.io" and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, match["digest"] or match["tag"] or "latest")

    def login(self, known: Logins) -> str | None:
        """The login for the longest path that holds this image."""
        path = f"{self.host}/{self.repository}/"
        return known.get(max((key for key in known if path.startswith(f"{key}/")), key=len, default=""))


def logins(pull_secret: str, run: Run) -> Logins | None:
    """None for what is no pull secret. The run hides all that it holds."""
    try:
        entries = dig(json.loads(pull_secret), "auths")
    except (ValueError, RecursionError):
        return None
    if not isinstance(entries, dict):
        return None
    found = {}
    for key, entry in entries.items():
        login = dig(entry, "auth")
        if not login and dig(entry, "username"):
            login = base64.b64encode(
                f"{entry['username']}:{entry.get('password', '')}".encode(errors="replace")
            ).decode()
        if login and not (isinstance(login, str) and re.fullmatch(r"[\w+/=-]+", login.strip(), re.ASCII)):
            return None
        if login:
            run.hide(login.strip())
            place = re.sub(r"^https?://|/v[12]/?$|/$", "", key)
            found["docker.io" if place == "index.docker.io" else place] = login.strip()
    return found


class Registry:
    def __init__(self, run: Run, ca_cert: str | None = None, validate_certs: bool = True) -> None:
        if ca_cert and not os.path.isfile(ca_cert):
            raise MaintenanceError(f"registry_ca_cert {ca_cert[:200]} is not a file. Give the path of a PEM file.")
        self._run = run
        self._session = Session(run, partial(tls_context, "The registry", ca_cert, validate_certs))
        self._authorization = ""

    def labels(self, image: Reference, known: Logins, architecture: str = "amd64") -> dict[str, str]:
        manifest = self._document(image, known, "manifests", image.version)
        if isinstance(choices := manifest.get("manifests"), list):
            fitting = [item for item in choices if dig(item, "platform", "architecture") == architecture]
            if not fitting:
                raise RegistryError(f"Its manifest list has no image for {architecture}.", 404)
            manifest = self._document(image, known, "manifests", _digest_of(fitting[0]))
        config = self._document(image, known, "blobs", _digest_of(manifest.get("config")))
        labels = dig(config, "config", "Labels")
        return {key: str(value) for key, value in labels.items()} if isinstance(labels, dict) else {}

    def _document(self, image: Reference, known: Logins, kind: str, name: str) -> Json:
        host = "registry-1.docker.io" if image.host == "docker.io" else image.host
        url = f"https://{host}/v2/{image.repository}/{kind}/{name}"
        status, challenge, body = self._get(url, self._authorization)
        if status == 401 and not self._authorization:
            self._authorization = self._answer(challenge, image, image.login(known))
            status, challenge, body = self._get(url, self._authorization)
        if status != 200:
            raise RegistryError(f"The registry answered {status} for {image.repository}, {name}.", status)
        if name.startswith("sha256:") and name != f"sha256:{hashlib.sha256(body).hexdigest()}":
            raise RegistryError(f"What the registry sent does not have the digest {name}.")
        return _decoded(body)

    def _answer(self, challenge: str, image: Reference, login: str | None) -> str:
        basic = f"Basic {login}" if login else ""
        if not challenge.lower().startswith("bearer"):
            return basic
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = fields.get("realm", "")
        if not realm.startswith("https://"):
            raise RegistryError("The registry's token service does not use HTTPS, so it was not sent the login.")
        query = urlencode({"service": fields.get("service", ""), "scope": f"repository:{image.repository}:pull"})
        status, _challenge, body = self._get(f"{realm}{'&' if '?' in realm else '?'}{query}", basic)
        if status != 200:
            raise RegistryError(f"The registry's token service answered {status}.", status if status != 404 else 0)
        answer = _decoded(body)
        self._run.hide(token := answer.get("token") or answer.get("access_token"))
        if not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise RegistryError("The registry's token service sent no token.")
        return f"Bearer {token}"

    def _get(self, url: str, authorization: str) -> tuple[int, str, bytes]:
        """The status, the challenge and the body. Blobs are often redirected to storage, which gets no credentials."""
        origin = url.split("/")[:3]
        try:
            for _hop in range(_MOST_REDIRECTS):
                headers = [("Accept", _ACCEPT)]
                if authorization and url.split("/")[:3] == origin:
                    headers.append(("Authorization", authorization))
                reply = self._session.send("GET", url, headers=headers, timeout=_TIMEOUT, largest=LARGEST_DOCUMENT)
                if reply.status not in _REDIRECTS or not (location := reply.headers.get("Location")):
                    return reply.status, reply.headers.get("WWW-Authenticate", ""), reply.data
                url = urljoin(url, location)
        except NoAnswer as error:
            remedy = error.remedy("registry_ca_cert")
            raise RegistryError(f"The registry cannot be reached from here: {error}. {remedy}") from None
        except ValueError:
            raise RegistryError("The registry named an address that is not valid.") from None
        except MaintenanceError as error:
            raise RegistryError(str(error)) from None
        raise RegistryError(f"The registry redirected more than {_MOST_REDIRECTS} times.")


def _digest_of(descriptor: Any) -> str:
    if not re.fullmatch(_DIGEST, digest := str(dig(descriptor, "digest"))):
        raise RegistryError("The registry's manifest is not one of an OCI or Docker image.")
    return digest


def _decoded(body: bytes) -> Json:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise RegistryError("The server does not answer like a registry.")
    return document
