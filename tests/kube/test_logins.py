"""Finding a cluster and a login: the quick reader agrees with the library, and leaves to it what it does not know."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fencing.api.objects import Node
from fencing.kube import plain_login
from fencing.kube.client import Client
from fencing.kube.library_login import LibraryLogin
from tests.support.cli import Stage

SERVER = "https://api.example.com:6443"
DATA = base64.b64encode(b"from the data").decode()


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def write(path, cluster=(), user=(), name="one"):
    config = {
        "clusters": [{"name": name, "cluster": {"server": SERVER, **dict(cluster)}}],
        "users": [{"name": name, "user": dict(user)}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.write_text(json.dumps(config))
    return str(path)


def seen_by(login):
    pool = login.pools(socket_options=[], maxsize=1, server_hostname="name").connection_from_url(SERVER)
    files = [path and Path(path).read_text() for path in (pool.ca_certs, pool.cert_file, pool.key_file)]
    return login.server, login.tls_name, login.verifies, "NONE" in repr(pool.cert_reqs), files, login.headers()


@pytest.mark.parametrize(
    ("cluster", "user"),
    [
        ({"certificate-authority-data": DATA}, {"client-certificate-data": DATA, "client-key-data": DATA}),
        ({"certificate-authority": "file", "extensions": []}, {"client-certificate": "file", "client-key": "./file"}),
        ({"certificate-authority": "file", "certificate-authority-data": DATA}, {"token": "t", "tokenFile": "file"}),
        ({"insecure-skip-tls-verify": True, "server": f"{SERVER}/k8s/clusters/c-1/"}, {"tokenFile": "file"}),
        ({"insecure-skip-tls-verify": False, "tls-server-name": "kubernetes"}, {}),
    ],
)
def test_the_quick_reader_finds_what_the_library_finds(tmp_path, cluster, user):
    (tmp_path / "file").write_text("from-the-file")
    path = write(tmp_path / "config", cluster, user)
    assert seen_by(plain_login.from_kubeconfig(path, None)[0]) == seen_by(LibraryLogin(path, None))


@pytest.mark.parametrize(
    ("cluster", "user"),
    [
        ({"proxy-url": "http://127.0.0.1:9"}, {}),
        ({"server": "http://127.0.0.1:9"}, {}),
        ({"server": 5}, {}),
        ({"certificate-authority": "missing"}, {}),
        ({}, {"token": "t", "auth-provider": {"name": "oidc"}}),
        ({}, {"username": "me", "password": "secret"}),
        ({}, {"client-key-data": "not base64"}),
        ({}, {"token": ["t"]}),
    ],
)
def test_it_gives_up_on_anything_else(tmp_path, cluster, user):
    assert plain_login.from_kubeconfig(write(tmp_path / "config", cluster, user), None) == (None, "one")


def test_it_gives_up_if_the_environment_names_a_proxy_for_the_server(tmp_path, monkeypatch):
    path = write(tmp_path / "config")
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    assert plain_login.from_kubeconfig(path, None)[0] is None
    monkeypatch.setenv("NO_PROXY", ".example.com")
    assert plain_login.from_kubeconfig(path, None)[0]


@pytest.mark.parametrize("user", [{"token": "t"}, {"username": "me", "password": "secret"}], ids=["quick", "library"])
def test_of_several_files_the_first_chooses_the_cluster_as_for_kubectl(tmp_path, user):
    first = write(tmp_path / "first", user=user)
    second = write(tmp_path / "second", {"server": "https://other.example.com"}, user, name="two")
    paths = os.pathsep.join([str(tmp_path / "missing"), first, second])
    assert (Client(paths).server, Client(paths, "two").server) == (SERVER, "https://other.example.com")


def test_an_exec_plug_in_and_a_kubeconfig_from_a_pipe_still_work(cluster):
    config = json.loads(cluster.write_kubeconfig().read_text())
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": cluster.admin_token}})
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "echo", "args": [answer]}}
    reader, writer = os.pipe()
    os.write(writer, json.dumps(config).encode())
    os.close(writer)
    assert Client(f"/dev/fd/{reader}").list(Node) == []
    os.close(reader)


def test_a_pod_uses_its_service_account_and_takes_up_a_new_token(cluster, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    (tmp_path / "token").write_text(cluster.admin_token)
    monkeypatch.setattr(plain_login, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    for name, value in {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Client().list(Node) == []
    login = plain_login.from_service_account()
    (tmp_path / "token").write_text("next\n")
    assert login.headers() == {"authorization": "Bearer next"}


def test_a_request_to_fence_imports_no_slow_library_and_leaves_no_key_behind(cluster, tmp_path):
    Stage(cluster).node("a")
    script = "import sys; from fencing.cli.main import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    command = [sys.executable, "-c", script, "node", "a", "--yes", f"--kubeconfig={cluster.kubeconfig}"]
    modules = subprocess.check_output(command, text=True, env={**os.environ, "TMPDIR": str(tmp_path)}).split()
    assert "urllib3" in modules and not {"kubernetes", "requests", "cryptography", "asyncio"} & set(modules)
    assert not list(tmp_path.iterdir())
