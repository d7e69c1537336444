"""Keeping a chat template's control tokens out of excerpts, unless the original has them.

Readers undo escapes and drop markup. `&lt;|im_start|&gt;` is harmless as it stands, but once read it
would start a turn.
"""

import re

from agentmem_kv.tokens import TokenCounter

# Those of the common templates, for when the engine's tokenizer is not at hand or does not list them.
_USUAL = re.compile(
    r"<[|｜][^\s<>]{1,60}>|<[^\s<>]{1,60}[|｜]>|<</?SYS>>|\[/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_[A-Z]+|AVAILABLE_TOOLS)\]"
    r"|</?(?:s|bos|eos|think|tools?(?:_call|_response)?|(?:start|end)_of_turn)>"
)


def without_gained_tokens(excerpt: str, original: str, counter: TokenCounter) -> str:
    """A gained token has its first character escaped, as in JSON."""
    for token in sorted(
        {*_USUAL.findall(excerpt), *(each for each in counter.control_tokens if each in excerpt)}
    ):
        if token not in original:
            excerpt = excerpt.replace(token, f"\\u{ord(token[0]):04x}{token[1:]}")
    return excerpt
