"""A model of vLLM on one GPU: its prefix cache, its queue, and the time that each iteration takes."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

# A piece of a prompt, such as a message or a block, with its tokens. The key stands for all before it too.
Part = tuple[Hashable, int]


@dataclass(frozen=True)
class Hardware:
    """By default Qwen3-30B-A3B in FP8 on one H100, fitted to the estimates of aiconfigurator 0.12."""

    cache_tokens: int = 422_000
    # An iteration, and what it takes more for each token that a decoding request holds.
    iteration_s: float = 9.2e-3
    held_token_s: float = 0.037e-6
    # Prefilling a token, and what it takes more for each token before it.
    prefill_s: float = 11.8e-6
    earlier_token_s: float = 1.22e-9
    batch_tokens: int = 8192
    # A tier in host memory. A token is 98 kB, which a link of 25 GB/s loads in this time.
    host_tokens: int = 0
    load_s: float = 4e-6


@dataclass(eq=False)
class Job:
    parts: Sequence[Part]
    output_tokens: int
    prompt_tokens: int = field(init=False)
    # These are set as it runs. The cached tokens include those from the host.
    cached_tokens: int = 0
    host_tokens: int = 0
    computed_tokens: int = 0
    written_tokens: int = 0

    def __post_init__(self) -> None:
        self.prompt_tokens = sum(tokens for _, tokens in self.parts)


class _Lru:
    """The kept tokens of each part. What was freed first goes first, and of a prompt, its tail."""

    def __init__(self) -> None:
        self.kept: OrderedDict[Hashable, int] = OrderedDict()
        self.tokens = 0

    def take(self, key: Hashable) -> None:
        self.tokens -= self.kept.pop(key, 0)

    def put(self, parts: Iterable[Part]) -> None:
        for key, tokens in parts:
            self.tokens += tokens - self.kept.pop(key, 0)
            self.kept[key] = tokens

    def shrink(self, limit: int) -> None:
        while (excess := self.tokens - limit) > 0:
            key, tokens = next(iter(self.kept.items()))
            if tokens <= excess:
                self.take(key)
            else:
                self.kept[key], self.tokens = tokens - excess, limit


class Gpu:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        # When the last iteration ends.
        self.clock = 0.0
        self.waiting, self.running = deque[Job](), list[Job]()
        self._free, self._host = _Lru(), _Lru()
        # How many running requests hold each part, and all the tokens that they hold.
        self._pins: dict[Hashable, int] = {}
        self.pinned_tokens = 0
        # Whether the first waiter is known not to fit.
        self._is_full = False

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or self.running)

    def submit(self, job: Job, now: float) -> None:
        if job.prompt_tokens + job.output_tokens > self.hardware.cache_tokens:
            raise ValueError(f"A request of {job.prompt_tokens:,} tokens does not fit the cache")
        self.clock = self.clock if self.is_busy else max(self.clock, now)
        self.waiting.append(job)

    def cancel(self, job: Job) -> None:
        if job in self.running:
            self._release(job)
        elif job in self.waiting:
            self.waiting.remove(job)
            self._is_full = False

    def run(self, until: float) -> list[Job]:
        """Runs the iterations that start before then, up to one that gives a job its first or last token.

        Returns those jobs.
        """
        while self.is_busy and self.clock < until:
            if changed := self._iterate(until):
                for job in changed:
                    if job.written_tokens >= job.output_tokens:
                        self._release(job)
                return changed
        return []

    def _iterate(self, until: float) -> list[Job]:
        hardware, decoding = self.hardware, [job for job in self.running if job.written_tokens]
        held = sum(job.prompt_tokens + job.written_tokens for job in decoding)
        seconds, started = hardware.iteration_s + hardware.held_token_s * held, list[Job]()
        budget, prefilling = hardware.batch_tokens, [job for job in self.running if not job.written_tokens]
        while budget > 0 and (job := prefilling.pop(0) if prefilling else self._admit()):
            if job.computed_tokens == job.cached_tokens:
                seconds += job.host_tokens * hardware.load_s
            tokens = min(job.prompt_tokens - job.computed_tokens, budget)
            seconds += tokens * (
                hardware.prefill_s + hardware.earlier_token_s * (job.computed_tokens + tokens / 2)
            )
            job.computed_tokens, budget = job.computed_tokens + tokens, budget - tokens
            if job.computed_tokens == job.prompt_tokens:
                started.append(job)
        count = 1
        if budget == hardware.batch_tokens and not started:  # Iterations that only decode are all but equal.
            count = min(
                int((until - self.clock) / seconds) + 1,
                *(job.output_tokens - job.written_tokens for job in decoding),
            )
        self.clock += count * seconds
        for job in decoding + started:
            job.written_tokens += count
        return started + [job for job in decoding if job.written_tokens >= job.output_tokens]

    def _admit(self) -> Job | None:
        """Requests wait in order until they fit beside the running ones."""
        if not self.waiting or self._is_full:
            return None
        job, pins = self.waiting[0], self._pins
        needed = job.output_tokens + sum(tokens for key, tokens in job.parts if key not in pins)
        if self.pinned_tokens + needed > self.hardware.cache_tokens:
            self._is_full = True
            return None
        on_device = self._found(job, self._free)
        job.cached_tokens = job.computed_tokens = min(
            max(on_device, self._found(job, self._host)), job.prompt_tokens - 1
        )
        job.host_tokens = max(job.cached_tokens - on_device, 0)
        for key, _ in job.parts:
            self._free.take(key)
            pins[key] = pins.get(key, 0) + 1
        self.pinned_tokens += needed
        self._free.shrink(self.hardware.cache_tokens - self.pinned_tokens)
        self.running.append(self.waiting.popleft())
        return job

    def _found(self, job: Job, tier: _Lru) -> int:
        found = 0
        for key, tokens in job.parts:
            kept = tokens if key in self._pins else min(tier.kept.get(key, 0), tokens)
            found += kept
            if kept < tokens:
                break
        return found

    def _release(self, job: Job) -> None:
        """The reply's own tokens are not kept: a template seldom gives them back unchanged."""
        self.running.remove(job)
        freed, rest = list[Part](), job.computed_tokens
        for key, tokens in job.parts:
            if holders := self._pins.pop(key) - 1:
                self._pins[key] = holders
            else:
                self.pinned_tokens -= tokens
                freed += [(key, min(tokens, rest))] if rest > 0 else []
            rest -= tokens
        self.pinned_tokens -= job.output_tokens
        self._free.put(reversed(freed))
        if self.hardware.host_tokens and job.written_tokens:
            self._host.put(reversed(job.parts))
            self._host.shrink(self.hardware.host_tokens)
        self._is_full = False
