"""A real Kubernetes API server on loopback. It has no nodes, so it runs nothing."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.broker.server import free_ports
from tests.broker.waiting import wait_for

PROGRAMS = ("etcd", "helm", "kube-apiserver", "kubectl", "openssl")


@contextmanager
def api_server(folder):
    """Yield a function that runs helm or kubectl against it."""
    store, peers, server = (f"127.0.0.1:{port}" for port in free_ports(3))
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
    etcd = {"data-dir": folder / "etcd", "listen-peer-urls": f"http://{peers}"}
    etcd |= dict.fromkeys(["listen-client-urls", "advertise-client-urls"], f"http://{store}")
    api = {
        "etcd-servers": f"http://{store}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": server.partition(":")[2],
        "cert-dir": folder,
        "token-auth-file": folder / "tokens",
        "service-cluster-ip-range": "10.0.0.0/24",
        "service-account-issuer": f"https://{server}",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
    }
    cluster = {"server": f"https://{server}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").touch(0o600)
    (folder / "config").write_text(json.dumps(config))

    def run(program, *words):
        command = [program, "--kubeconfig", folder / "config", *words]
        return subprocess.run(command, capture_output=True, text=True)

    with ExitStack() as stack, (folder / "log").open("wb") as log:
        for program, flags in (("etcd", etcd), ("kube-apiserver", api)):
            command = [program, *(f"--{name}={value}" for name, value in flags.items())]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=log)).kill)
        wait_for(lambda: not run("kubectl", "get", "ns", "default").returncode, "the API", pause=1)
        yield run
