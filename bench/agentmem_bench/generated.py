"""Made-up tool output, for benchmarks that need no data set."""

import random

_WORDS = (
    "cache socket worker queue index shard replica lease token buffer cursor ledger packet schema bucket "
    "signal thread volume journal router"
).split()
_VERBS = "opened closed flushed retried merged skipped renewed evicted copied checked".split()


def log(seed: object, lines: int) -> str:
    """About 28 tokens a line."""
    rng = random.Random(str(seed))
    return "\n".join(
        f"12:{at // 60 % 60:02}:{at % 60:02} INFO {rng.choice(_WORDS)} {rng.choice(_VERBS)}"
        f" the {rng.choice(_WORDS)} of {rng.choice(_WORDS)}-{rng.randrange(10**4)} in {rng.randrange(900)} ms"
        for at in range(lines)
    )


def question(seed: object) -> str:
    rng = random.Random(str(seed))
    return f"Which {rng.choice(_WORDS)} {rng.choice(_VERBS)} the {rng.choice(_WORDS)}?"


def words(count: int) -> list[str]:
    """Distinct, pronounceable, and in no order."""
    rng, found = random.Random(0), dict[str, None]()
    while len(found) < count:
        found[
            "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(2, 4)))
        ] = None
    return list(found)
