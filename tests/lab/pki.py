"""A throw-away certificate authority."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID


@dataclass(frozen=True)
class Pair:
    cert: Path
    key: Path


class Authority:
    def __init__(self, folder: Path, parent: Authority | None = None, key_usage: bool = True) -> None:
        """With `parent` it is an intermediate CA. MicroK8s makes its CA without `key_usage`."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        name = f"lab intermediate {folder.name}" if parent else "lab authority"
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(True, None), *([usage] if key_usage else [])]
        self.cert = self._sign("ca", self._name, self._key, extensions, parent or self).cert

    def issue(self, name: str, group: str = "lab", host: str = "localhost", with_rsa: bool = False) -> Pair:
        """A certificate for a server on loopback, and for a client of this name and group."""
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name), x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)]
        hosts = [x509.DNSName(host), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        key = rsa.generate_private_key(65537, 2048) if with_rsa else ec.generate_private_key(ec.SECP256R1())
        return self._sign(name, x509.Name(subject), key, [x509.SubjectAlternativeName(hosts)], self)

    def _sign(
        self,
        file: str,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey,
        extensions: list[x509.ExtensionType],
        issuer: Authority,
    ) -> Pair:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(1),
            now + timedelta(30),
        )
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer._key.public_key()),
        ]
        for extension in extensions + identifiers:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        pair = Pair(self._folder / f"{file}.crt", self._folder / f"{file}.key")
        pem = serialization.Encoding.PEM
        pair.cert.write_bytes(builder.sign(issuer._key, hashes.SHA256()).public_bytes(pem))
        pair.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        )
        return pair
