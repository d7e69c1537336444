import json
import subprocess
import sys
import uuid
from urllib.parse import urlencode

import pytest

from agentmem_bench.stack import environment


class Desk:
    """A developer's machine: an empty home, a repository, and a gateway."""

    def __init__(self, stack, home):
        self.stack, self.home, self.folder = stack, home, home / "shop"
        self.scope = f"example.org/team/{uuid.uuid4().hex}"
        (self.folder / ".git").mkdir(parents=True)
        (self.folder / ".git/config").write_text(
            f'[remote "origin"]\n\turl = https://me:secret@{self.scope}.git\n'
        )
        self.variables = {"url": stack.url}

    def run(self, *arguments, given="", folder=None):
        kept = {
            name: value
            for name, value in environment(self.variables).items()
            if not name.startswith(("XDG_", "CLAUDE_", "CODEX_"))
        }
        command = [sys.executable, "-m", "agentmem_cli", *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=folder,
            input=given,
            env=kept | {"HOME": str(self.home)},
            capture_output=True,
            text=True,
        )

    def hook(self, name, session="one", **fields):
        """The text that the model gets."""
        done = self.run(
            "hook",
            given=json.dumps(
                {"hook_event_name": name, "session_id": session, "cwd": str(self.folder)} | fields
            ),
        )
        assert done.returncode == 0
        output = json.loads(done.stdout or "{}").get("hookSpecificOutput", {"hookEventName": name})
        assert output["hookEventName"] == name
        return output.get("additionalContext", "")

    def save(self, text=None, **fields):
        return self.stack.client.call(
            "/v1/memories", {"scope": self.scope, "text": text, "kind": "fact"} | fields
        )

    def memories(self):
        return self.stack.client.call(f"/v1/memories?{urlencode({'scope': self.scope, 'limit': 1000})}")[
            "memories"
        ][::-1]

    def texts(self):
        return [memory["text"] for memory in self.memories()]


@pytest.fixture
def desk(stack, tmp_path):
    return Desk(stack, tmp_path)
