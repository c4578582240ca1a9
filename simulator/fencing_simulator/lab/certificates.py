"""The keys of a throw-away control plane. They are elliptic, because making RSA keys would slow every start."""

import datetime
import ipaddress
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
    )
    return key


def write_server_certificate(directory: Path, addresses: Iterable[str], domain: str) -> None:
    """Write `ca.crt`, and `server.crt` with `server.key` for localhost, `addresses` and the hosts of `domain`."""
    authority_key, server_key = ec.generate_private_key(ec.SECP256R1()), write_key(directory / "server.key")
    now = datetime.datetime.now(datetime.UTC)

    def certificate(name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=lab authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),
            not_valid_after=now + datetime.timedelta(days=365),
        )
        # Python 3.13 and later verify strictly, and insist on these identifiers and on the authority's key usage.
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    names = x509.SubjectAlternativeName(
        [
            x509.DNSName("localhost"),
            x509.DNSName(f"*.{domain}"),
            *(x509.IPAddress(ipaddress.ip_address(each)) for each in addresses),
        ]
    )
    (directory / "ca.crt").write_bytes(
        certificate("lab authority", authority_key, x509.BasicConstraints(True, None), signs_certificates)
    )
    (directory / "server.crt").write_bytes(certificate("kube-apiserver", server_key, names))
