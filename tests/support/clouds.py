"""One instance in each cloud, on loopback: moto for EC2, and stand-ins written from the other two API references.

Each has `address`, `options`, `secret` and `is_on()`. Setting `fault` replaces every answer about the instance.
"""

import base64
import functools
import json
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import parse_qsl

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.web import pem, serve

TOKEN = "stand-in-token"
VM_ID = "0f47b100-583c-48e3-a4c0-aefc2c9bbcc1"
SUBSCRIPTION = "/subscriptions/11111111-2222-3333-4444-555555555555/resourceGroups/shop/providers/Microsoft.Compute"


@contextmanager
def ec2():
    from moto.ec2.models import ec2_backends
    from moto.moto_server.werkzeug_app import create_backend_app

    app = create_backend_app("ec2").test_client()

    def answer(request):
        if cloud.fault:
            return cloud.fault
        if fault := cloud.faults.get(dict(parse_qsl(request.body.decode()))["Action"]):
            return fault
        reply = app.post("/", data=request.body, headers=dict(request.headers))
        return reply.status_code, reply.data, {"Content-Type": "text/xml"}

    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=dummy/20200101/us-east-1/ec2/aws4_request"}
    app.post("/", data={"Action": "RunInstances", "ImageId": "ami-1", "MinCount": 1, "MaxCount": 1}, headers=signed)
    instance = ec2_backends["123456789012"]["us-east-1"].all_instances()[-1]
    with serve(answer) as server:
        yield (
            cloud := SimpleNamespace(
                address=f"aws:///us-east-1a/{instance.id}",
                options={"endpoint": server.url},
                secret={"username": "dummy", "password": "dummy-secret-key"},
                is_on=lambda: instance.state == "running",
                id=instance.id,
                call=lambda **parameters: app.post("/", data=parameters, headers=signed).text,
                faults={},  # by the name of the action
                fault=None,
                requests=server.requests,
            )
        )


@functools.cache
def _key(owner):
    return rsa.generate_private_key(65537, 2048)


def service_account(url, owner="right"):
    account = {"type": "service_account", "client_email": "fencing@shop.example.com", "token_uri": f"{url}/token"}
    return {"credentials.json": json.dumps({**account, "private_key": pem(_key(owner)).decode()})}


def _advance(cloud):
    """A change takes one reading to finish."""
    state = cloud.state
    cloud.state, cloud.next = cloud.next or state, None
    return state


@contextmanager
def gce():
    instance = "/compute/v1/projects/shop/zones/europe-west1-b/instances/worker-1"

    def answer(request):
        if request.path == "/token":
            signed, _, signature = dict(parse_qsl(request.body))[b"assertion"].rpartition(b".")
            try:
                signature = base64.urlsafe_b64decode(signature + b"==")
                _key("right").public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
            except InvalidSignature:
                return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
            return 200, {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error": {"code": 401, "message": "no valid token", "errors": [{"reason": "authError"}]}}
        if cloud.fault:
            return cloud.fault
        if (request.method, request.path) == ("GET", instance):
            return 200, {
                "kind": "compute#instance",
                "name": "worker-1",
                "status": _advance(cloud),
                "disks": cloud.disks,
                "metadata": {"items": cloud.metadata},
            }
        changes = {f"{instance}/stop": ("STOPPING", "TERMINATED"), f"{instance}/start": ("STAGING", "RUNNING")}
        if request.method == "POST" and request.path in changes:
            cloud.state, cloud.next = changes[request.path]
            return 200, {"kind": "compute#operation", "name": "operation-1", "status": "RUNNING"}
        return 404, {"error": {"code": 404, "message": "was not found", "errors": [{"reason": "notFound"}]}}

    with serve(answer) as server:
        yield (
            cloud := SimpleNamespace(
                address="gce://shop/europe-west1-b/worker-1",
                options={"endpoint": server.url},
                secret=service_account(server.url),
                wrong_secret=service_account(server.url, "wrong"),
                is_on=lambda: cloud.state != "TERMINATED",
                state="RUNNING",
                next=None,
                metadata=[],
                disks=[{"type": "PERSISTENT"}],
                fault=None,
                requests=server.requests,
            )
        )


@contextmanager
def azure(cert, machine="/virtualMachines/worker-1"):
    """Azure's login library insists on TLS, so REQUESTS_CA_BUNDLE must name `cert`."""
    path = SUBSCRIPTION + machine

    def answer(request):
        if request.path.endswith("/.well-known/openid-configuration"):
            base = f"{server.url}/tenant-1"
            places = {"token_endpoint": f"{base}/oauth2/v2.0/token", "issuer": f"{base}/v2.0"}
            return 200, {**places, "authorization_endpoint": f"{base}/oauth2/v2.0/authorize"}
        if request.path.endswith("/token"):
            if dict(parse_qsl(request.body.decode()))["client_secret"] != cloud.secret["password"]:
                return 401, {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret."}
            return 200, {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error": {"code": "InvalidAuthenticationToken", "message": "no valid token"}}
        if cloud.fault:
            return cloud.fault
        asked = request.path.lower().removeprefix(path.lower())
        if (request.method, asked, request.query.get("$expand")) == ("GET", "", "instanceView"):
            codes = ["ProvisioningState/succeeded", f"PowerState/{_advance(cloud)}", *cloud.more_codes]
            view = {"statuses": [{"code": code} for code in codes]}
            return 200, {"id": path, "location": "westeurope", "properties": {"vmId": VM_ID, "instanceView": view}}
        changes = {"/poweroff": ("stopping", "stopped"), "/start": ("starting", "running")}
        if request.method == "POST" and asked in changes:
            cloud.state, cloud.next = changes[asked]
            return 202, b"", {"Location": f"{server.url}/operations/1"}
        return 404, {"error": {"code": "ResourceNotFound", "message": "was not found"}}

    with serve(answer, cert) as server:
        secret = {"tenant": "tenant-1", "username": "client-1", "password": "dummy-client-secret"}
        yield (
            cloud := SimpleNamespace(
                address=f"azure://{path}",
                options={"endpoint": server.url, "authority": server.url},
                secret=secret,
                wrong_secret={**secret, "password": "not-the-secret"},
                is_on=lambda: cloud.state != "stopped",
                state="running",
                next=None,
                more_codes=[],
                fault=None,
                requests=server.requests,
            )
        )
