"""Loading from the Hugging Face Hub."""

import logging
from collections.abc import Callable
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


def cached_first(load: Callable[..., T], name: str) -> T:
    """Calls one of the Hub's loaders. It goes online only for what is not cached.

    Left to itself, a loader first asks the Hub for a newer version, and on a host with no way out
    it waits through its retries for every file.
    """
    try:
        return load(name, local_files_only=True)
    except Exception:  # The loaders raise all sorts of errors for a file that is not cached.
        log.info("Downloading %s", name)
        return load(name)
