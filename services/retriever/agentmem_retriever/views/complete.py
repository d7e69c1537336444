"""Deciding whether an original can be shown complete: as it is, or rewritten without loss."""

from agentmem_retriever.originals.original import Original
from agentmem_retriever.views.view import Excerpt, Style

# A rewrite is used in place of a text that would fit only if it is at most this share of the text.
_WORTH_REWRITING = 0.85
# Indentation and escapes aside, no text has more characters to a token. Longer texts are not tried.
_MAX_CHARS_PER_TOKEN = 20
_MAX_COMPACT_CHARS_PER_TOKEN = 6


def fits_as_it_is(original: Original, style: Style, limit_tokens: int) -> bool:
    text = original.text
    return len(text) < limit_tokens * _MAX_CHARS_PER_TOKEN and style.counter.size(text) <= limit_tokens


def write_compact(original: Original, style: Style, limit_tokens: int) -> Excerpt | None:
    """The compact form of all of it, if that fits and is worth it."""
    document, limit_tokens = original.document, max(limit_tokens, style.budget_tokens)
    # Repeated lines may shrink to any degree. A tree does not, and rewriting a large one takes long.
    is_large_tree = document.value and original.index.chars.sum() > limit_tokens * _MAX_CHARS_PER_TOKEN / 2
    if not document.compact or is_large_tree:
        return None
    try:
        text = f"[All of {style.reference}, in compact form: {document.shape}]\n{document.compact()}"
    except RecursionError:
        return None
    if len(text) > min(limit_tokens * _MAX_COMPACT_CHARS_PER_TOKEN, len(original.text)):
        return None
    tokens, before = style.counter.count(text), style.counter.size(original.text)
    if tokens > (limit_tokens if before > limit_tokens else before * _WORTH_REWRITING):
        return None
    return Excerpt(text, original.fingerprints.tolist(), tokens=tokens)
