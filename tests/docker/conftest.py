import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from agentmem_bench.stack import free_port
from tests.docker import images
from tests.docker.images import ROOT, run

NAME = "agentmem-test"
KEY = {"authorization": "Bearer root"}


class Project:
    """One set of volumes, on which any checkout's compose files can be run."""

    def __init__(self, folder, release):
        self.folder, self.release, self.checkout, self.overlays = folder, release, ROOT, []
        self.ports = {name: free_port() for name in ("GATEWAY_PORT", "GATEWAY_GRPC_PORT", "JAEGER_PORT")}
        self.variables = {name: str(port) for name, port in self.ports.items()}
        self.variables["AGENTMEM_API_KEYS"] = "root:acme:ops:admin"
        self.chosen, self._caller = {}, None

    def compose(self, *arguments, **options):
        files = [self.checkout / "compose.yaml", self.checkout / "deploy/cpu.yaml"]
        for at, overlay in enumerate([self._with_chosen_images(), *self.overlays]):
            files.append(self.folder / f"overlay-{at}.yaml")
            files[-1].write_text(yaml.safe_dump({"services": overlay}))
        flags = ["--project-name", NAME, "--env-file", os.devnull, *(f"--file={each}" for each in files)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGENTMEM_")}
        return run("docker", "compose", *flags, *arguments, env=inherited | self.variables, **options)

    def _with_chosen_images(self):
        overlay = {name: {"image": image} for name, image in self.chosen.items() if name != "python"}
        services = yaml.safe_load((self.checkout / "compose.yaml").read_text())["services"]
        for name in (name for name in services if "build" in services[name] and self.chosen):
            overlay[name] = {"build": {"args": {"BASE": self.chosen["python"]}}}
        return overlay

    def up(self, *arguments):
        return self.compose("up", "--detach", "--wait", "--remove-orphans", *arguments, text=True)

    def ask(self, *call):
        if not self._caller:
            program = Path(__file__).with_name("caller.py").read_text()
            command = [
                "docker",
                "run",
                "--rm",
                "--interactive",
                "--network",
                "host",
                "--entrypoint",
                "python3",
            ]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            self._caller = subprocess.Popen([*command, f"{NAME}-core", "-c", program], text=True, **pipes)
        print(json.dumps(call), file=self._caller.stdin, flush=True)
        return json.loads(self._caller.stdout.readline())

    def http(self, method, path, body=None, port="GATEWAY_PORT", **headers):
        return SimpleNamespace(**self.ask("http", self.ports[port], method, path, body, KEY | headers))

    def call(self, path, body=None):
        response = self.http("POST" if body else "GET", path, body)
        assert response.status in (200, 201), response.text
        return json.loads(response.text)

    def close(self):
        if self._caller:
            self._caller.communicate()
        self.compose("down", "--volumes", "--remove-orphans", "--timeout", "1")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    (release := folder / "release").mkdir()
    run(
        "tar",
        "--extract",
        "--directory",
        release,
        input=run("git", "-C", ROOT, "archive", os.environ["RELEASE"]).stdout,
    )
    project = Project(folder, release)
    services = json.loads(project.compose("config", "--format=json").stdout)["services"]
    wanted = {name: services[name]["image"] for name in ("vllm", "postgres", "qdrant", "jaeger")}
    project.chosen = images.choose(wanted | {"python": images.PYTHON}, [ROOT, release])
    try:
        project.first_run = project.up("--build")
        yield project
    finally:
        project.close()
