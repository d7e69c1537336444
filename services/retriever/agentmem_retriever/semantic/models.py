"""What the two models offer, whichever library runs them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tokenizers import Tokenizer

from agentmem_retriever.vectors.store import Vectors

MAX_TOKENS = 192
_MAX_UNKNOWN_SHARE = 0.1


class Model:
    def __init__(self, name: str, tokenizer: Tokenizer, *, on_cpu: bool) -> None:
        """The tokenizer must not pad, and is used by several threads."""
        self.name, self.tokenizer = name, tokenizer
        # On a CPU, padding costs more than large batches save.
        self.batch_size = 8 if on_cpu else 128
        self._unknown_ids = {tokenizer.token_to_id(each) for each in ("[UNK]", "<unk>")}

    def can_read(self, text: str) -> bool:
        """False for a script that the model has no tokens for."""
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return bool(ids) and sum(each in self._unknown_ids for each in ids) <= len(ids) * _MAX_UNKNOWN_SHARE


class Embedder(Model, ABC):
    """Its vectors have the length 1."""

    dimensions: int

    @abstractmethod
    def passages(self, texts: Sequence[str]) -> Vectors: ...

    def passages_in_background(self, texts: Sequence[str]) -> Vectors:
        """Another thread may call the other methods meanwhile."""
        return self.passages(texts)

    @abstractmethod
    def questions(self, texts: Sequence[str]) -> Vectors: ...


class Reranker(Model, ABC):
    @abstractmethod
    def logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        """For each question and passage, the log odds that the passage answers the question."""
