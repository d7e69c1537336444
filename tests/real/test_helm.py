"""The Helm chart, as far as it can be run without a node."""

import base64
import os
import re
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from agentmem_bench.network import Network
from agentmem_bench.postgres import Postgres
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from tests.real.cluster import CHART, EXTERNAL, helm, rendered, running_cluster
from tests.real.composed import INHERITED, OURS, configuration
from tests.real.engines import ROOT
from tests.samples import TOOLS, lookup, orders_json, reference
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

DEPLOYMENTS = {f"t-{name.replace('_', '-')}" for name in OURS}


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


def install(cluster, namespace, values=None):
    """Returns Helm's warnings. The API server warns of each pod that is not `restricted`."""
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    cluster.client.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    return cluster.helm("upgrade", "--install", "t", CHART, "--namespace", namespace, values=values).stderr


@pytest.mark.parametrize("values", [None, EXTERNAL], ids=["included", "external"])
def test_it_passes_the_linter_and_every_container_is_probed_and_limited(values):
    helm("lint", "--strict", CHART, values=values)
    pods = [
        each["spec"]["template"]["spec"]
        for each in rendered(values).values()
        if "template" in each.get("spec", ())
    ]
    assert len(pods) == (5 if values else 8)
    for pod in pods:
        (container,) = pod["containers"]
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys()
        assert "memory" in container["resources"]["limits"]


def test_it_uses_the_images_of_compose_and_of_the_dockerfile():
    services, values = configuration("compose.yaml"), yaml.safe_load((CHART / "values.yaml").read_text())
    for name in ("vllm", "postgres", "qdrant"):
        assert values[name]["image"] == services[name]["image"]
    (copying,) = rendered()["StatefulSet", "t-vllm"]["spec"]["template"]["spec"]["initContainers"]
    source, target = re.search(r"AS core\n#.*\nCOPY (\S+) (\S+)", (ROOT / "Dockerfile").read_text()).groups()
    assert (ROOT / copying["command"][1].replace(target, source)).is_file()
    assert f"!{source}\n" in (ROOT / ".dockerignore").read_text()


def test_the_included_set_up_installs_and_keeps_its_secrets(cluster):
    (warning,) = install(cluster, "included").splitlines()
    assert '\\"vllm\\"' in warning
    assert cluster.items("apis/apps", "included", "statefulsets").keys() == {
        "t-vllm",
        "t-postgres",
        "t-qdrant",
    }

    def state():
        secrets = cluster.items("api", "included", "secrets")["t-secrets"]["data"]
        return secrets, {
            name: each["spec"] for name, each in cluster.items("apis/apps", "included", "deployments").items()
        }

    secrets, first = state()
    assert (len(set(secrets.values())), first.keys()) == (4, DEPLOYMENTS)
    install(cluster, "included", {"retriever": {"replicas": 3}})
    assert state() == (secrets, first | {"t-retriever": first["t-retriever"] | {"replicas": 3}})
    install(cluster, "included", {"settings": {"profile": "fast"}})
    assert all(spec["template"] != first[name]["template"] for name, spec in state()[1].items())
    cluster.helm("uninstall", "t", "--namespace", "included")
    install(cluster, "included")
    assert state()[0] == secrets


def test_the_external_set_up_installs_only_our_services(cluster):
    assert install(cluster, "external", EXTERNAL) == ""
    assert cluster.items("apis/apps", "external", "deployments").keys() == DEPLOYMENTS
    assert not cluster.items("apis/apps", "external", "statefulsets")
    assert "t-secrets" not in cluster.items("api", "external", "secrets")
    (scaler,) = cluster.items("apis/autoscaling", "external", "horizontalpodautoscalers").values()
    assert (scaler["spec"]["scaleTargetRef"]["name"], scaler["spec"]["maxReplicas"]) == ("t-retriever", 8)
    assert cluster.items("apis/networking.k8s.io", "external", "ingresses").keys() == {"t-gateway"}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"vllm": {"modle": "x"}}, "modle"),
        ({"vllm": {"url": "http://engine:8000"}}, "/vllm/url"),
        ({"postgres": {"url": "postgresql://me:password@db/x"}}, "/postgres/url"),
        ({"settings": {"api_keys": "k:t"}}, "secrets.api_keys"),
        ({"settings": {"upstream": "http://engine/v1"}}, "vllm.url"),
        # Only the API server can refuse this.
        ({"gateway": {"resources": {"requests": {"memory": "9Gi"}}}}, "memory limit"),
    ],
)
def test_a_wrong_value_is_named(cluster, values, words):
    done = cluster.helm("install", "--generate-name", CHART, values=values, check=False)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


class Pod:
    """A container as a process, with a loopback address for 0.0.0.0 and a folder for each volume."""

    def __init__(self, network, manifests, name):
        self.address = network.reserve()
        spec = manifests["Deployment", name]["spec"]["template"]["spec"]
        (self._container,), root = spec["containers"], network.folder / name
        mounts = {each["name"]: each["mountPath"] for each in self._container["volumeMounts"]}

        def local(text):
            return re.sub(r"/(etc|run|var/lib)/agentmem", rf"{root}\g<0>", text).replace(
                "0.0.0.0", self.address
            )

        for volume in spec["volumes"]:
            (folder := root / mounts[volume["name"]][1:]).mkdir(parents=True)
            files = (
                manifests["ConfigMap", volume["configMap"]["name"]]["data"] if "configMap" in volume else {}
            )
            for source in volume.get("projected", {}).get("sources", ()):
                held = secrets_of(manifests, source["secret"]["name"])
                files |= {
                    each["path"]: held[each["key"]]
                    for each in source["secret"]["items"]
                    if each["key"] in held
                }
            for path, text in files.items():
                (folder / path).write_text(local(text))
        variables = {each["name"]: local(each["value"]) for each in self._container["env"] if "value" in each}
        variables["AGENTMEM_DATA_DIR"] = local(mounts["data"])
        self.process = network.start(
            self.address, ["agentmem-kv", *self._container["args"]], INHERITED | variables
        )

    def passes(self, kind):
        probe = self._container[kind]
        with suppress(Unavailable, grpc.RpcError):
            if "grpc" in probe:
                with grpc.insecure_channel(f"{self.address}:{probe['grpc']['port']}") as channel:
                    return (
                        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
                    )
            ports = {each["name"]: each["containerPort"] for each in self._container["ports"]}
            with closing(Client(f"http://{self.address}:{ports[probe['httpGet']['port']]}")) as client:
                return client.request("GET", probe["httpGet"]["path"]).status == 200
        return False


def secrets_of(manifests, name):
    return {key: base64.b64decode(value).decode() for key, value in manifests["Secret", name]["data"].items()}


def test_the_chart_s_own_arguments_settings_secrets_and_probes_make_a_working_stack(engine):
    manifests = rendered(
        {"vllm": {"url": engine.url}, "settings": EXTERNAL["settings"] | {"profile": "fast"}}
    )
    secrets = secrets_of(manifests, "t-secrets")
    with ExitStack() as stack:
        network = stack.enter_context(Network())
        network.publish("t-postgres", address := network.reserve())
        postgres = stack.enter_context(Postgres(address, 5432, "agentmem", secrets["database_password"]))
        postgres.create("agentmem")
        # Pods start in no order, and a name resolves only once its pod is ready.
        pods = {name: Pod(network, manifests, name) for name in DEPLOYMENTS}
        for pod in pods.values():
            until(lambda pod=pod: pod.process.poll() is not None or pod.passes("readinessProbe"), 120)
            assert pod.passes("livenessProbe"), network.log(pod.address).read_text()
        for name, pod in pods.items():
            assert (
                manifests["Service", name]["spec"]["selector"]
                == manifests["Deployment", name]["spec"]["selector"]["matchLabels"]
            )
            network.publish(name, pod.address)
        assert os.listdir(Path(network.folder, "t-canonicalizer/run/agentmem")) == ["internal_token"]

        client = stack.enter_context(closing(Client(f"http://{pods['t-gateway'].address}:8080")))
        key = {"authorization": f"Bearer {secrets['api_keys'].partition(':')[0]}"}
        messages = [
            {"role": "system", "content": "Current time: 10:00\nBe brief."},
            *lookup(text := orders_json()),
        ]
        body = {"messages": messages, "tools": TOOLS}
        assert client.request("POST", "/v1/assemble", body).status == 401
        until(lambda: not client.request("POST", "/v1/assemble", body, key).json()["degraded"], 60)
        prompt = client.request("POST", "/v1/assemble", body, key).json()["request"]["messages"]
        assert prompt[0]["content"] == "Be brief."
        assert client.request("GET", f"/v1/refs/{reference(text)[6:]}", headers=key).content == text.encode()
        until(lambda: client.request("GET", "/v1/kv", headers=key).status == 200, 60)

        postgres.kill()
        until(lambda: not pods["t-segment-store"].passes("readinessProbe"), 60)
        assert pods["t-segment-store"].passes("livenessProbe")
