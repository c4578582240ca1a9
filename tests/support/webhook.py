"""An admission webhook on loopback, through which a test sees and can refuse each write of the controller."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fencing_simulator.lab.install import CONTROLLER_ACCOUNT, NAMESPACE
from tests.support.wait import wait_for

_PROBE = "webhook-probe"


@contextlib.contextmanager
def controller_writes(plane, allow):
    """`allow(request)` gets the `request` of each AdmissionReview, from several threads."""
    probed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            if request.get("name") == _PROBE:
                probed.set()
            response = {"uid": request["uid"], "allowed": request.get("name") == _PROBE or bool(allow(request))}
            body = json.dumps({**review, "response": response}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    def probe():
        body = {"metadata": {"name": _PROBE}}
        plane.client.request("POST", "/api/v1/nodes", body, query={"dryRun": "All"})
        return probed.is_set()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.directory / "server.crt", plane.directory / "server.key")
    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            plane.apply(_configuration(plane, server.server_port))
            wait_for(probe, "the API server to call the webhook")
            yield
            plane.client.request(
                "DELETE", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/writes"
            )
        finally:
            server.shutdown()


def _configuration(plane, port):
    account = f"system:serviceaccount:{NAMESPACE}:{CONTROLLER_ACCOUNT}"
    webhook = {
        "name": "writes.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "failurePolicy": "Ignore",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}",
            "caBundle": base64.b64encode(plane.ca_file.read_bytes()).decode(),
        },
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}],
        "matchConditions": [
            {"name": "ours", "expression": f"request.userInfo.username == '{account}' || request.dryRun"}
        ],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "writes"},
        "webhooks": [webhook],
    }
