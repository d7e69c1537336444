"""Units for text whose structure is its indentation."""

from collections.abc import Callable, Sequence

from agentmem_retriever.units.document import NONE, Document
from agentmem_retriever.units.splitting import add_line

_MAX_DEPTH = 40


def add_outline(document: Document, lines: Sequence[str], depth_of: Callable[[str], int]) -> None:
    """Adds each filled line under the nearest line before it that is less deep."""
    stack: list[tuple[int, int]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        depth = depth_of(line)
        while stack and (stack[-1][0] >= depth or len(stack) > _MAX_DEPTH):
            stack.pop()
        stack.append((depth, add_line(document, line, number, stack[-1][1] if stack else NONE)))
