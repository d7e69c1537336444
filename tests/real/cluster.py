"""A real Kubernetes API server, with no nodes, and Helm."""

import json
import re
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import yaml

from agentmem_bench.stack import free_port
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from tests.real.engines import ROOT
from tests.waiting import until

CHART = ROOT / "deploy/helm"
# The example in the docs.
EXTERNAL = yaml.safe_load(
    re.search(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[1]
)


def helm(*arguments, values=None, check=True):
    done = subprocess.run(
        ["helm", *arguments, *(["--values", "-"] if values else [])],
        input=json.dumps(values),
        capture_output=True,
        text=True,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def rendered(values=None):
    """The release "t", by kind and name."""
    documents = filter(None, yaml.safe_load_all(helm("template", "t", CHART, values=values).stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


class Cluster:
    def __init__(self, client, config):
        self.client, self._config = client, config

    def helm(self, *arguments, **options):
        return helm("--kubeconfig", self._config, *arguments, **options)

    def items(self, group, namespace, kind):
        listed = self.client.call(f"/{group}/v1/namespaces/{namespace}/{kind}")["items"]
        return {each["metadata"]["name"]: each for each in listed}

    def is_ready(self):
        with suppress(Unavailable):
            return self.client.request("GET", "/readyz").status == 200


@contextmanager
def running_cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context((folder / "log").open("wb"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)

        etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        start(
            "etcd",
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", "--unsafe-no-fsync"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
        (folder / "tokens").write_text("token,admin,1,system:masters\n")
        start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}", "--cert-dir=."),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--token-auth-file=tokens"),
            *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
            *("--service-account-issuer=https://localhost", "--service-cluster-ip-range=10.0.0.0/24"),
        )
        url = f"https://127.0.0.1:{port}"
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "test", "user": {"token": "token"}}],
        }
        (folder / "config").touch(0o600)
        (folder / "config").write_text(json.dumps(config))
        client = stack.enter_context(closing(Client(url, {"authorization": "Bearer token"}, verify=False)))
        cluster = Cluster(client, folder / "config")
        until(cluster.is_ready, 180)
        yield cluster
