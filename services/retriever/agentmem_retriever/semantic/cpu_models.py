"""The two models on a CPU: BERTs in int8 under ONNX Runtime, without PyTorch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from agentmem_kv.hub import cached_first
from agentmem_retriever.semantic import bert
from agentmem_retriever.semantic.models import MAX_TOKENS, Embedder, Reranker
from agentmem_retriever.vectors.store import Vectors

# The small models gain little from more, and the engine needs the other cores.
_MOST_THREADS = 4
_NEEDS_EXTRA = "it needs the extra `models`, because"


def _file(model: str, name: str) -> str:
    if Path(model).is_dir():
        return str(Path(model, name))
    return str(cached_first(lambda model, **options: hf_hub_download(model, name, **options), model))


def _json(model: str, name: str) -> Any:
    return json.loads(Path(_file(model, name)).read_bytes())


def _session(graph: bytes, most_threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(os.cpu_count() or 1, most_threads)
    # Between calls, the threads leave their cores to others.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # On a CPU, that fused operator is slower than its two parts.
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


class _Bert:
    def __init__(self, name: str, *most_threads: int, first_token_only: bool) -> None:
        """It has a session for each number of threads."""
        config = _json(name, "config.json")
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError(f"{_NEEDS_EXTRA} it is not a plain BERT")
        self.tokenizer = Tokenizer.from_file(_file(name, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(min(MAX_TOKENS, config["max_position_embeddings"]))
        weights = {
            key.removeprefix("bert."): values.astype(np.float32, copy=False)
            for key, values in load_file(_file(name, "model.safetensors")).items()
        }
        self._words = weights.pop("embeddings.word_embeddings.weight").astype(np.float16)
        self._positions = weights["embeddings.position_embeddings.weight"]
        self._types = weights["embeddings.token_type_embeddings.weight"]
        self.head = {key: weights[key] for key in weights if key.startswith(("pooler.", "classifier."))}
        graph = bert.graph(config, weights, first_token_only=first_token_only)
        self.sessions = [_session(graph, each) for each in most_threads]

    def states(
        self, session: onnxruntime.InferenceSession, texts: Sequence[str | tuple[str, str]]
    ) -> tuple[Vectors, bert.Array]:
        """The last layer's states, and the mask of what is not padding."""
        encoded = [
            self.tokenizer.encode(each) if isinstance(each, str) else self.tokenizer.encode(*each)
            for each in texts
        ]
        ids, types, mask = np.zeros((3, len(texts), max(map(len, encoded))), np.int32)
        for row, each in enumerate(encoded):
            ids[row, : len(each)], types[row, : len(each)], mask[row, : len(each)] = (
                each.ids,
                each.type_ids,
                1,
            )
        places = self._positions[: ids.shape[1]] + self._types[types]
        inputs = {"words": self._words[ids].astype(np.float32), "places": places, "mask": mask}
        return session.run(None, inputs)[0], mask


class CpuEmbedder(Embedder):
    def __init__(self, name: str) -> None:
        steps = [module["type"].rpartition(".")[2] for module in _json(name, "modules.json")]
        is_mean = "Pooling" in steps and _json(name, "1_Pooling/config.json").get("pooling_mode_mean_tokens")
        if not is_mean or set(steps) - {"Transformer", "Pooling", "Normalize"}:
            raise ValueError(f"{_NEEDS_EXTRA} its vector is not the mean of its tokens")
        self._bert = _Bert(name, _MOST_THREADS, 1, first_token_only=False)
        super().__init__(name, self._bert.tokenizer, on_cpu=True)
        # The narrow one is for work that runs beside a request, which keeps the other cores.
        self._session, self._narrow_session = self._bert.sessions
        self.dimensions = len(self.passages(["warm-up"])[0])

    def passages(self, texts: Sequence[str]) -> Vectors:
        return self._vectors(self._session, texts)

    def passages_in_background(self, texts: Sequence[str]) -> Vectors:
        return self._vectors(self._narrow_session, texts)

    def _vectors(self, session: onnxruntime.InferenceSession, texts: Sequence[str]) -> Vectors:
        states, mask = self._bert.states(session, texts)
        sums = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
        vectors: Vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors

    def questions(self, texts: Sequence[str]) -> Vectors:
        return self._vectors(self._narrow_session, texts)


class CpuReranker(Reranker):
    def __init__(self, name: str) -> None:
        self._bert = _Bert(name, _MOST_THREADS, first_token_only=True)
        super().__init__(name, self._bert.tokenizer, on_cpu=True)
        (self._session,) = self._bert.sessions
        self.logits([("warm", "up")])

    def logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        head, first = self._bert.head, self._bert.states(self._session, pairs)[0][:, 0]
        pooled = np.tanh(first @ head["pooler.dense.weight"].T + head["pooler.dense.bias"])
        logits: Vectors = pooled @ head["classifier.weight"][0] + head["classifier.bias"][0]
        return logits
