"""The identity of a message in the Messages and Responses protocols. These bytes are stored format."""

import hashlib
import re
from collections.abc import Sequence

from agentmem_gateway.wire.message import Call, Message
from agentmem_kv.text import dump_json, encode

# Some engines number their calls, so that ids recur. An id with a long run of varied characters is random.
_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_INDENTED_LINE = re.compile(r"^([ \t]*)(.*)", re.MULTILINE)


def identity_of(message: Message, others: Sequence[object]) -> bytes:
    """`others` is what else the protocol holds to be part of the message, such as its images."""
    text = message.text
    if message.role == "assistant":
        # Clients join, split and trim the pieces of a reply. Of its white space, only indentation counts.
        lines = _INDENTED_LINE.findall(message.text_without_thinking.strip())
        text = "".join(indent + "".join(rest.split()) for indent, rest in lines if rest.strip())
    fields = (
        message.role,
        hashlib.sha256(encode(text)).hexdigest(),
        others,
        message.call_id,
        [_call_identity(call) for call in message.calls],
    )
    return dump_json(fields, sort_keys=True).encode()


def _call_identity(call: Call) -> list[object]:
    """Clients rewrite the arguments that they echo. A unique id is enough. Else defaults do not count."""
    if any(len(set(run)) >= 7 and sum(map(str.isdigit, run)) >= 2 for run in _RUN.findall(call.id)):
        return [call.id, call.name]
    values = call.values
    if isinstance(values, dict):
        values = {name: value for name, value in values.items() if value is not False and value is not None}
    return [call.id, call.name, values]
