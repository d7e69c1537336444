"""Token counts: by the engine's tokenizer where it can be loaded, else by a cautious estimate."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from tokenizers import Encoding, Tokenizer

from agentmem_kv.hub import cached_first
from agentmem_kv.text import encode, valid

log = logging.getLogger(__name__)
# The texts are short and requests run side by side, so the tokenizer's own threads only add delay.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

_PIECE = re.compile(r"[A-Z]?[a-z]{1,7}|[A-Z]{1,2}|\d|[!-/:-@\[-`{-~]{1,2}|\n| {2,8}| (?=\d)|[\x00-\x1f]")
# A word with the spaces before it. White space stays together, as some tokenizers join it to punctuation.
_WORD = re.compile(r"\s*+[^ ]*+(?:(?<=\s) \s*+[^ ]*+)*+")
_WORD_CHARS = 40
_KNOWN_WORDS = 100_000
_PROBES = (
    "It's one of the  best, isn't it?\n  - 12345 and 6.7 ",
    " if (a == b) {\n\treturn 'é 语言';\n  }\n\n\" : \"",
)
# Savings are differences of counts, so all that a prompt can show whole is counted exactly.
_EXACT_CHARS = 400_000
_SAMPLES = 64
_SAMPLE_CHARS = 500
_LOAD_WAIT_S = 5.0
_RETRY_S = 300.0


class TokenCounter:
    def __init__(self, tokenizer: Tokenizer | None = None, name: str = "") -> None:
        self._tokenizer = tokenizer
        self.name = name
        added = tokenizer.get_added_tokens_decoder().values() if tokenizer else ()
        # Some tokenizers also add plain words, or runs of spaces.
        self.control_tokens = [
            each.content for each in added if each.special or each.content.startswith(("<", "["))
        ]
        self._word_sizes: dict[str, int] = {}
        # Byte-level tokenizers cut a text at each word first. Others mark where a text starts.
        self._words_add_up = bool(tokenizer) and self._count_by_word(_PROBES) == self._count_whole(_PROBES)

    def __reduce__(self) -> tuple[Callable[[str], "TokenCounter"], tuple[str]]:
        """Another process loads the tokenizer itself, once."""
        return _by_name, (self.name,)

    def count(self, text: str) -> int:
        return self.count_each([text])[0]

    def count_each(self, texts: Sequence[str]) -> list[int]:
        if self._tokenizer is None:
            return [_estimate(text) for text in texts]
        return self._count_by_word(texts) if self._words_add_up else self._count_whole(texts)

    def _count_whole(self, texts: Sequence[str]) -> list[int]:
        return [len(encoding) for encoding in self._encode(texts)]

    def _count_by_word(self, texts: Sequence[str]) -> list[int]:
        """Looking a word's size up takes a tenth of the time of tokenizing it."""
        if len(self._word_sizes) > _KNOWN_WORDS:
            self._word_sizes = {}
        known, split = self._word_sizes, [_WORD.findall(text) for text in texts]
        words = set[str]().union(*split)
        sizes = {word: size for word in words if (size := known.get(word)) is not None}
        if new := list(words.difference(sizes)):
            sizes.update(zip(new, self._count_whole(new), strict=True))
            known.update((word, sizes[word]) for word in new if len(word) <= _WORD_CHARS)
        return [sum(map(sizes.__getitem__, own)) for own in split]

    def ids(self, text: str) -> list[int]:
        """Only for a loaded tokenizer."""
        return list(self._encode([text])[0].ids)

    def _encode(self, texts: Sequence[str]) -> list[Encoding]:
        assert self._tokenizer
        # The batch call, unlike `encode`, releases the GIL.
        return list(self._tokenizer.encode_batch_fast([*map(valid, texts)], add_special_tokens=False))

    def size(self, text: str) -> int:
        """The count of a text. A very long one is estimated from evenly spaced samples."""
        if len(text) <= _EXACT_CHARS:
            return self.count(text)
        starts = [len(text) * index // _SAMPLES for index in range(_SAMPLES)]
        counts = self.count_each([text[start : start + _SAMPLE_CHARS] for start in starts])
        return len(text) * sum(counts) // (_SAMPLES * _SAMPLE_CHARS)

    def fitting_chars(self, text: str, budget_tokens: int) -> int:
        """The length of a prefix of `text` that nearly fills the budget, and is never empty."""
        length = min(len(text), max(budget_tokens, 1) * 8)
        while length > 1 and (tokens := self.count(text[:length])) > budget_tokens:
            length = max(1, min(length - 1, int(length * budget_tokens / tokens * 0.98)))
        return length


def counted_chars(text: str) -> int:
    """How much of a text `size` looks at."""
    return len(text) if len(text) <= _EXACT_CHARS else _SAMPLES * _SAMPLE_CHARS


def _estimate(text: str) -> int:
    # Outside ASCII, tokenizers range from a token per word to a token per byte.
    extra_bytes = 0 if text.isascii() else len(encode(text)) - len(text)
    return len(_PIECE.findall(text)) + (extra_bytes * 3 + 3) // 4


ESTIMATE = TokenCounter()


def load_tokenizer(name: str) -> TokenCounter:
    """Loads `tokenizer.json` from a file, a folder or the Hugging Face Hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        path /= "tokenizer.json"
    elif not path.is_file():
        from huggingface_hub import hf_hub_download

        path = Path(cached_first(partial(hf_hub_download, filename="tokenizer.json"), name))
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return TokenCounter(tokenizer, name)


@cache
def _by_name(name: str) -> TokenCounter:
    return load_tokenizer(name) if name else ESTIMATE


class Tokenizers:
    """Loads tokenizers in the background, so that a slow download holds requests up only briefly."""

    def __init__(self) -> None:
        self._loaded: dict[str, TokenCounter] = {"": ESTIMATE}
        self._attempts: dict[str, tuple[threading.Thread, float]] = {}
        self._lock = threading.Lock()

    def loaded(self, name: str) -> TokenCounter | None:
        return self._loaded.get(name)

    def get(self, name: str) -> TokenCounter:
        if counter := self.loaded(name):
            return counter
        with self._lock:
            attempt = self._attempts.get(name)
            if attempt is None or time.monotonic() - attempt[1] > _RETRY_S:
                attempt = threading.Thread(target=self._load, args=(name,), daemon=True), time.monotonic()
                self._attempts[name] = attempt
                attempt[0].start()
        thread, started = attempt
        thread.join(max(0.0, started + _LOAD_WAIT_S - time.monotonic()))
        return self._loaded.get(name, ESTIMATE)

    def _load(self, name: str) -> None:
        try:
            self._loaded[name] = load_tokenizer(name)
        except Exception as error:  # The hub and the Rust parser share no narrower base class.
            reason = str(error).strip().partition("\n")[0]
            log.warning("Cannot load the tokenizer %r, so token counts are estimates: %s", name, reason)
