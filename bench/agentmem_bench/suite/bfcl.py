"""BFCL V4, through its official harness, unchanged."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_bench.suite import matrix
from agentmem_bench.suite.sender import Sender
from agentmem_bench.suite.workloads import Score
from agentmem_kv.errors import AgentMemError, StartupError
from agentmem_kv.text import JsonObject

VERSION = "2026.3.23"
# The harness's entry for a plain OpenAI endpoint. The sender puts the real model's name in its place.
_ENTRY = "openbmb/MiniCPM-SALA-FC"
# Scored episodes, and the conversations that fill the memory before them.
_COUNTS = {"multi": (200, 0), "memory": (155, 37)}
_PREREQUISITE = "_prereq_"


@dataclass(frozen=True)
class Episode:
    id: str
    needs: list[str]
    # For each turn: what the user says, and the right calls as Python source.
    turns: list[list[str]]
    truth: list[list[str]]
    # By function, in order.
    parameters: dict[str, list[str]]


class Harness:
    def __init__(self, spec: matrix.Bfcl) -> None:
        """Checks the harness's version and its counts before anything runs."""
        self._spec, self._programs = spec, Path(spec.environment, "bin").absolute()
        if not (self._programs / "bfcl").is_file():
            raise StartupError(f"{spec.environment} has no BFCL harness. `scripts/peers.sh bfcl` installs it")
        with tempfile.TemporaryDirectory() as folder:
            script = str(Path(__file__).with_name("bfcl_catalog.py"))
            output = self._call(Path(folder), "python", "-P", script, *spec.categories)
        catalog = json.loads(output.splitlines()[-1])
        if catalog["version"] != VERSION:
            raise StartupError(f"The harness is bfcl-eval {catalog['version']}, and must be {VERSION}")
        self.episodes = {
            category: _chosen(category, [Episode(**each) for each in listed], spec.episodes)
            for category, listed in catalog["episodes"].items()
        }
        self.files = {"bfcl_eval/data": Path(catalog["data"])}
        self.size = sum(map(len, self.episodes.values()))

    def run(self, sender: Sender, private: Path) -> list[Score]:
        # The harness would keep what an interrupted run left, which this engine has not seen.
        shutil.rmtree(root := (private / "bfcl").absolute(), ignore_errors=True)
        root.mkdir()
        ids = {
            category: sorted({name for each in chosen for name in (each.id, *each.needs)})
            for category, chosen in self.episodes.items()
        }
        (root / "test_case_ids_to_generate.json").write_text(json.dumps(ids))
        with ScriptedEngine(keeps_requests=False) as relay:

            def forward(request: JsonObject) -> Raw:
                response = sender.relay(request)
                return Raw(response.status, [response.content])

            relay.default, threads = forward, f"--num-threads={self._spec.concurrency}"
            self._call(root, "bfcl", "generate", f"--model={_ENTRY}", "--run-ids", threads, url=relay.url)
            partial = ["--partial-eval"] if self._spec.episodes else []
            categories = f"--test-category={','.join(ids)}"
            self._call(root, "bfcl", "evaluate", f"--model={_ENTRY}", categories, *partial, url=relay.url)
        return [
            each for category, chosen in self.episodes.items() for each in _scores(root, category, chosen)
        ]

    def _call(self, root: Path, program: str, *arguments: str, url: str = "") -> str:
        variables = {"BFCL_PROJECT_ROOT": str(root), "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [self._programs / program, *arguments],
            cwd=root,
            env=inherited | variables,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise AgentMemError(f"BFCL's harness failed:\n{done.stderr[-3000:]}")
        return done.stdout


def _chosen(category: str, listed: list[Episode], count: int | None) -> list[Episode]:
    """A subset is the first episodes, or in a memory category those with the shortest prerequisites."""
    scored = [each for each in listed if _PREREQUISITE not in each.id]
    found, expected = (len(scored), len(listed) - len(scored)), _COUNTS[category.partition("_")[0]]
    if found != expected:
        raise StartupError(f"{category} has {found} episodes and prerequisites, and should have {expected}")
    turns = {each.id: len(each.turns) for each in listed}
    return sorted(scored, key=lambda each: sum(turns[name] for name in each.needs))[:count]


def _scores(root: Path, category: str, episodes: list[Episode]) -> list[Score]:
    """A score file has a line of totals, and then a line for each episode that failed."""
    path = next(root.glob(f"score/**/*_{category}_score.json"), None)
    totals, *failures = map(json.loads, path.read_text().splitlines()) if path else [{}]
    failed = {each["id"] for each in failures}
    scores = [Score(each.id, category, float(each.id not in failed)) for each in episodes]
    if (totals.get("total_count"), totals.get("correct_count")) != (len(scores), len(scores) - len(failed)):
        raise AgentMemError(
            f"BFCL's harness did not score the {len(scores)} episodes of {category}: {totals}"
        )
    return scores
