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
def controller_writes(plane, allow, *, mutating=False, failure_policy="Ignore"):
    """`allow(request)` gets the `request` of each AdmissionReview, from several threads.

    If it raises ConnectionError, the webhook is down for that request. A `mutating` one may return a JSON patch.
    """
    kind = "Mutating" if mutating else "Validating"
    probed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            if request.get("name") == _PROBE:
                probed.set()
            try:
                verdict = request.get("name") == _PROBE or allow(request)
            except ConnectionError:
                self.close_connection = True
                return
            response = {"uid": request["uid"], "allowed": bool(verdict)}
            if mutating and isinstance(verdict, list):
                response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(verdict).encode()).decode()}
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
            plane.apply(_configuration(plane, server.server_port, kind, failure_policy))
            wait_for(probe, "the API server to call the webhook")
            yield
            plane.client.request(
                "DELETE", f"/apis/admissionregistration.k8s.io/v1/{kind.lower()}webhookconfigurations/writes"
            )
        finally:
            server.shutdown()


def _configuration(plane, port, kind, failure_policy):
    account = f"system:serviceaccount:{NAMESPACE}:{CONTROLLER_ACCOUNT}"
    webhook = {
        "name": "writes.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "failurePolicy": failure_policy,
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
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": "writes"},
        "webhooks": [webhook],
    }
