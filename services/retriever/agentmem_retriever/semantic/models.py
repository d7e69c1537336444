"""The two sentence-transformers models. Importing this takes seconds, and needs the extra `models`."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

from agentmem_kv.hub import cached_first
from agentmem_retriever.vectors.store import Vectors

log = logging.getLogger(__name__)

_MAX_TOKENS = 192
_MAX_UNKNOWN_SHARE = 0.1


class _Model:
    def __init__(self, name: str, model: SentenceTransformer | CrossEncoder) -> None:
        self.name, self.device = name, model.device.type
        # On a CPU, padding costs more than large batches save.
        self.batch_size = 8 if self.device == "cpu" else 128
        # The model's own tokenizer is not safe to use beside the thread that runs the model.
        backend = model.tokenizer.backend_tokenizer
        self._tokenizer = type(backend).from_str(backend.to_str())
        self._unknown_id = model.tokenizer.unk_token_id

    def can_read(self, text: str) -> bool:
        """False for a script that the model has no tokens for."""
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        return bool(ids) and ids.count(self._unknown_id) <= len(ids) * _MAX_UNKNOWN_SHARE


class Embedder(_Model):
    def __init__(self, name: str, device: str) -> None:
        self._model = _load(SentenceTransformer, name, device)
        super().__init__(name, self._model)
        self.dimensions = len(self.passages(["warm-up"])[0])

    def passages(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self._model.encode_document(list(texts), **_options(self.batch_size)), np.float32)

    def questions(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self._model.encode_query(list(texts), **_options(self.batch_size)), np.float32)


class Reranker(_Model):
    def __init__(self, name: str, device: str) -> None:
        self._model = _load(CrossEncoder, name, device)
        super().__init__(name, self._model)
        _trim_last_layer(self._model.model)
        self.logits([("warm", "up")])

    def logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        scores = self._model.predict(
            list(pairs), activation_fn=torch.nn.Identity(), **_options(self.batch_size)
        )
        return np.asarray(scores, np.float32)


def _trim_last_layer(classifier: Any) -> None:
    """These classifiers read only their first token, so most of the last layer can skip the others."""
    if classifier.config.model_type in ("bert", "roberta", "xlm-roberta"):
        attention = classifier.base_model.encoder.layer[-1].attention
        attention.output.register_forward_pre_hook(lambda _, inputs: tuple(each[:, :1] for each in inputs))


def _options(batch_size: int) -> dict[str, Any]:
    return {"batch_size": batch_size, "show_progress_bar": False}


def chosen_device(setting: str) -> str:
    return setting if setting != "auto" else "cuda" if torch.cuda.is_available() else "cpu"


def _load(kind: type[SentenceTransformer] | type[CrossEncoder], name: str, device: str) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    device = chosen_device(device)
    model = cached_first(lambda name, **options: kind(name, device=device, **options), name)
    model.max_seq_length = min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
    if device == "cpu":
        _to_int8(model)
        # The few float weights that are left would keep the whole checkpoint mapped.
        for weight in model.parameters():
            weight.data = weight.data.clone()
    elif device.startswith("cuda"):
        model.half()
    return model


def _to_int8(model: torch.nn.Module) -> None:
    """Where this build of torch cannot do it, the model stays in float32."""
    with warnings.catch_warnings(action="ignore"):
        try:
            quantization: Any = torch.ao.quantization
            config = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
            # Tried on one layer first, so that a failure cannot leave the model half converted.
            quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(8, 8)), config)(
                torch.ones(1, 8)
            )
        except (AttributeError, RuntimeError) as error:
            log.info("The models run in float32, since int8 is not available: %s", error)
            return
        quantization.quantize_dynamic(model, config, inplace=True)
