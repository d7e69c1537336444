"""Following the store's list of what has been deleted."""

from agentmem_kv.internal.v1.segment_store_pb2 import Erasure, ListErasuresResponse

POLL_S = 2.0
# In place of a digest: the whole tenant has been deleted, or some of its messages.
WHOLE_TENANT, MESSAGES = "", "messages"
# An erasure is dated before it commits, and by its own replica's clock.
_OVERLAP_MS = 30_000


class Cursor:
    def __init__(self) -> None:
        self.since_ms = 0
        self._seen: set[tuple[str, str, int]] = set()

    def advance(self, listed: ListErasuresResponse) -> list[Erasure]:
        """Those that earlier listings did not have."""
        keyed = {(each.tenant, each.digest, each.erased_ms): each for each in listed.recent}
        new = [each for key, each in keyed.items() if key not in self._seen]
        self.since_ms, self._seen = listed.time_ms - _OVERLAP_MS, set(keyed)
        return new
