"""The programs that are timed side by side, each in front of the same engine."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentmem_bench import headroom
from agentmem_bench.compare import checkout_variables
from agentmem_bench.servers import serving
from agentmem_bench.stack import Stack, free_port


@dataclass(frozen=True)
class Rivals:
    tokenizer: str = ""
    profiles: Sequence[str] = ("fast",)
    # Another checkout of the project, which runs under `fast`, and Headroom's program.
    checkout: Path | None = None
    peer: Path | None = None

    @contextmanager
    def running(self, upstream: str) -> Iterator[dict[str, str]]:
        """Their URLs, by name."""
        with ExitStack() as held:
            urls = {"Bare proxy": f"http://127.0.0.1:{(port := free_port())}/v1"}
            command = [sys.executable, "-m", "agentmem_bench.speed.bare_proxy", str(port), upstream]
            log = Path(held.enter_context(tempfile.TemporaryDirectory()), "log")
            held.enter_context(serving(command, {}, urls["Bare proxy"], log, 60))
            if self.peer:
                urls["Headroom"] = held.enter_context(headroom.running(self.peer, upstream)).url
            if self.checkout:
                variables = checkout_variables(self.checkout)
                other = Stack(upstream, variables, tokenizer=self.tokenizer, profile="fast")
                urls["Other checkout"] = held.enter_context(other).url
            for profile in self.profiles:
                stack = held.enter_context(Stack(upstream, tokenizer=self.tokenizer, profile=profile))
                stack.wait_for_models()
                urls[f"Gateway, {profile}"] = stack.url
            yield urls
