"""A self-signed certificate, such as a BMC leaves the factory with. Its key lasts as long as the process."""

import datetime
import ipaddress
import ssl
import tempfile
import warnings
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificate(NamedTuple):
    context: ssl.SSLContext
    old_context: ssl.SSLContext  # the same certificate, as old firmware serves it
    pem: str
    fingerprint: str


def self_signed(host: str) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Simulated BMC")])
    now = datetime.datetime.now(datetime.UTC)
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(host))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = certificate.public_bytes(serialization.Encoding.PEM)
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context, old_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), _tls_1_0()
    with tempfile.NamedTemporaryFile() as file:  # the ssl module reads keys only from files
        file.write(key_pem + pem)
        file.flush()
        context.load_cert_chain(file.name)
        old_context.load_cert_chain(file.name)
    return Certificate(context, old_context, pem.decode(), certificate.fingerprint(hashes.SHA256()).hex())


def _tls_1_0() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1
    context.set_ciphers("ECDHE-ECDSA-AES128-SHA:@SECLEVEL=0")
    return context
