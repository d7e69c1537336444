"""Choosing a reader from the content alone."""

import logging
from collections.abc import Callable

from agentmem_retriever.formats import (
    accessibility,
    aligned,
    blob,
    code,
    delimited,
    dialogue,
    diff,
    html,
    json,
    json_lines,
    lines,
    log,
    markdown,
    prose,
    transcript,
    wrapped,
    xml,
    yaml,
)
from agentmem_retriever.units.cuts import find_notices
from agentmem_retriever.units.document import Document, Source

logger = logging.getLogger(__name__)

# From the strictest test to the loosest. A reader returns None for what is not its own.
_READERS: list[Callable[[Source], Document | None]] = [
    transcript.read,
    wrapped.read,
    blob.read,
    json.read,
    json_lines.read,
    html.read,
    xml.read,
    diff.read,
    accessibility.read,
    log.read_run,
    lines.read_hits,
    delimited.read,
    aligned.read,
    dialogue.read,
    yaml.read,
    markdown.read,
    log.read,
    code.read,
    lines.read_records,
    prose.read,
]


def read(text: str, first_line: int = 1) -> Document:
    document = _read(Source(text, _read, first_line))
    # Inside a wrapper, the text's own lines may be escaped or numbered.
    document.cuts = (document.payload and find_notices(document.payload)) or find_notices(text)
    return document


def _read(source: Source) -> Document:
    for reader in _READERS:
        try:
            document = reader(source)
        except RecursionError:
            break
        except Exception as error:
            # A result is never refused for its content. The error's text may quote it, so is not logged.
            logger.warning("%s failed with %s; reading plain lines", reader.__module__, type(error).__name__)
            break
        if document and document.units:
            return document
    return lines.read(source)
