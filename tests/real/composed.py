"""Runs a compose project as plain processes.

Each service has a loopback address of its own, under its name. That address stands in for 0.0.0.0,
and a temporary folder for each volume. All else is as the file has it.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.real.engines import ROOT

OURS = ("canonicalizer", "segment_store", "retriever", "kv_monitor", "gateway")
# What reaches a container from its image and its host, and is not compose's to set.
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("AGENTMEM_", "OTEL_", "PYTHON", "ENGINE_"))
} | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def configuration(*files, env_file=os.devnull, **variables):
    flags = [each for file in files for each in ("--file", ROOT / file)]
    done = subprocess.run(
        [
            "docker-compose",
            "--project-directory",
            ROOT,
            "--env-file",
            env_file,
            *flags,
            "config",
            "--format=json",
        ],
        capture_output=True,
        text=True,
        env=INHERITED | variables,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


class Project:
    def __init__(self, network, services):
        self.network, self.services = network, services
        self.addresses = {name: network.reserve() for name in services}
        for name, address in self.addresses.items():
            network.publish(name, address)
        self.processes = {}

    def local(self, name, text):
        for volume in self.services[name].get("volumes", ()):
            folder = volume["source"] if volume["type"] == "bind" else self.network.folder / volume["source"]
            if volume["source"] == "models":
                folder = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
            text = text.replace(volume["target"], str(folder))
        return re.sub(r"0\.0\.0\.0|(?<=tcp://)\*", self.addresses[name], text)

    def environment(self, name):
        given = self.services[name].get("environment", {})
        return INHERITED | {key: self.local(name, value) for key, value in given.items() if value is not None}

    def arguments(self, name):
        service = self.services[name]
        entrypoint = service.get("entrypoint") or json.loads(
            re.search(r"ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[1]
        )
        return [self.local(name, each) for each in (*entrypoint, *service["command"])]

    def start(self, name, arguments=None):
        self.processes[name] = self.network.start(
            self.addresses[name], arguments or self.arguments(name), self.environment(name)
        )

    def stop(self, name):
        if process := self.processes.pop(name, None):
            process.terminate()
            process.wait()

    def is_healthy(self, name):
        kind, *test = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        command = self.network.command(self.addresses[name], test)
        return subprocess.run(command, env=self.environment(name), capture_output=True).returncode == 0

    def wait(self, name, timeout_s):
        deadline = time.monotonic() + timeout_s
        while not self.is_healthy(name):
            alive = name not in self.processes or self.processes[name].poll() is None
            assert alive, self.log(name)[-3000:]
            assert time.monotonic() < deadline, f"{name} is unhealthy"
            time.sleep(1)

    def up(self, name):
        """Starts one of our services once those that it depends on are healthy."""
        if name not in self.processes:
            for each in self.services[name]["depends_on"].keys() & set(OURS):
                self.up(each)
            self.start(name)
            self.wait(name, 90)

    def published(self, name, port):
        (target,) = (
            each["target"] for each in self.services[name]["ports"] if each["published"] == str(port)
        )
        return f"{self.addresses[name]}:{target}"

    def log(self, name):
        return self.network.log(self.addresses[name]).read_text()
