"""A small web server on loopback, whose answers a test writes."""

import datetime
import ipaddress
import json
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fencing_simulator.lab.proxy import Listener


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def certificate(directory):
    """A self-signed certificate for 127.0.0.1, as `cert.pem` and `key.pem`. Returns the path of the first."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    (directory / "key.pem").write_bytes(pem(key))
    (directory / "cert.pem").write_bytes(made.public_bytes(serialization.Encoding.PEM))
    return directory / "cert.pem"


def lax_authority(directory):
    """A CA with no key usage, as MicroK8s makes, and a certificate from it for 127.0.0.1. Returns both paths."""
    keys, now = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)], datetime.datetime.now(datetime.UTC)
    names, day = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("ca", "test")], datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    paths = directory / "lax-ca.pem", directory / "cert.pem"
    for path, name, key, extension in zip(
        paths, names, keys, (x509.BasicConstraints(True, None), address), strict=True
    ):
        draft = x509.CertificateBuilder(
            names[0], name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        made = draft.add_extension(extension, False).sign(keys[0], hashes.SHA256())
        path.write_bytes(made.public_bytes(serialization.Encoding.PEM))
    (directory / "key.pem").write_bytes(pem(keys[1]))
    return paths


@contextmanager
def trickle(start):
    """Yields the URL of a server that answers with `start`, and then a byte every 50 ms for a minute."""

    def answer(client):
        with client, suppress(OSError):
            client.recv(65536)
            client.sendall(start)
            for _ in range(1200):
                client.sendall(b"x")
                time.sleep(0.05)

    with closing(Listener(("127.0.0.1", 0), answer)) as listener:
        yield f"http://127.0.0.1:{listener.port}"


TRICKLES = {
    "headers": b"HTTP/1.1 200 OK\r\nX-Slow: ",
    "body": b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n",
    "endless": b"HTTP/1.0 200 OK\r\n\r\n",
}


@contextmanager
def serve(answer, cert=None):
    """`answer(request)` gives (status, body[, headers]); a body is bytes or JSON. Yields url, port and requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(request := Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body))
            status, reply, headers = (*answer(request), {})[:3]
            raw = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(raw), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(raw)

        do_GET = do_POST = do_DELETE = respond

        def handle(self):
            with suppress(OSError):
                super().handle()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if cert:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(cert, cert.with_name("key.pem"))
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        port = server.server_port
        try:
            yield SimpleNamespace(url=f"{'https' if cert else 'http'}://127.0.0.1:{port}", port=port, requests=seen)
        finally:
            server.shutdown()
