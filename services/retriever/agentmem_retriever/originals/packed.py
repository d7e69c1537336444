"""A large original with only what ranking and views need. It is far smaller, and loads without parsing."""

import copy
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from operator import attrgetter
from typing import Any

from agentmem_retriever.originals.original import Original
from agentmem_retriever.units.document import Unit

_BLOCK_UNITS = 64
# No view has room for a longer compact form.
_COMPACT_CHARS = 200_000
_FIELDS = attrgetter(*(field.name for field in fields(Unit)))


class _PackedUnits(Sequence[Unit]):
    def __init__(self, units: Sequence[Unit]) -> None:
        self._length = len(units)
        self._blocks = [
            pickle.dumps([*map(_FIELDS, units[start : start + _BLOCK_UNITS])])
            for start in range(0, len(units), _BLOCK_UNITS)
        ]
        self._open: tuple[int, list[tuple[Any, ...]]] = -1, []

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        block, place = divmod(range(self._length)[index], _BLOCK_UNITS)
        if (opened := self._open)[0] != block:
            opened = self._open = block, pickle.loads(self._blocks[block])
        return Unit(*opened[1][place])


def pack(original: Original) -> Original:
    """A copy that can be pickled. It has no lines, values or tables."""
    document, packed = original.document, copy.copy(original)
    for name in ("must_show", "pinned", "fingerprints", "column_names", "has_records"):
        setattr(packed, name, getattr(original, name))
    for name in ("lines", "numbers", "database"):
        vars(packed).pop(name, None)
    packed.units, packed.unit_tokens, packed.is_packed = _PackedUnits(document.units), {}, True
    packed.document = replace(
        document, units=[], value=None, tables=None, compact=None, payload=None, beside=list, readable=None
    )
    # Repeated lines may shrink to any degree. A tree does not.
    if document.compact and not (document.value and original.index.chars.sum() > _COMPACT_CHARS):
        with suppress(RecursionError):
            if len(compact := document.compact()) <= _COMPACT_CHARS:
                packed.document.compact = partial(str, compact)
    return packed
