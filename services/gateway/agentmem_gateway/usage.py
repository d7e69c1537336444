"""Token usage over a request's rounds."""

from dataclasses import dataclass

from agentmem_kv.text import JsonObject


@dataclass
class Usage:
    rounds: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    last: JsonObject | None = None

    def add(self, usage: JsonObject | None) -> None:
        self.rounds += 1
        if not usage:
            return
        self.last = usage
        self.prompt_tokens += usage.get("prompt_tokens") or 0
        self.completion_tokens += usage.get("completion_tokens") or 0
        if (cached := (usage.get("prompt_tokens_details") or {}).get("cached_tokens")) is not None:
            self.cached_tokens = (self.cached_tokens or 0) + cached
        if (reasoning := (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) is not None:
            self.reasoning_tokens = (self.reasoning_tokens or 0) + reasoning

    def report(self, **gateway: object) -> JsonObject | None:
        """Agents read `prompt_tokens` as the size of their context, so it is the last round's."""
        if self.last is None:
            return None
        totals = {
            "rounds": self.rounds,
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            **({} if self.cached_tokens is None else {"cached_tokens": self.cached_tokens}),
        }
        usage = self.last | {
            "completion_tokens": self.completion_tokens,
            "total_tokens": (self.last.get("prompt_tokens") or 0) + self.completion_tokens,
            "agentmem": totals | gateway,
        }
        if self.reasoning_tokens is not None:
            details = self.last.get("completion_tokens_details") or {}
            usage["completion_tokens_details"] = details | {"reasoning_tokens": self.reasoning_tokens}
        return usage
