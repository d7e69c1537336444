"""All that the store does for assets."""

from agentmem_kv.features import Operation
from agentmem_segment_store.assets import loadouts, overviews, reading, writing
from agentmem_segment_store.database import Database

OPERATIONS: list[Operation[Database]] = [
    *(writing.put, writing.note_build, writing.update, writing.delete, writing.purge),
    *(reading.listing, reading.get, reading.versions, reading.files),
    *(reading.manifest, reading.blobs, reading.keep_indexes),
    *(overviews.read, overviews.write),
    *(loadouts.put, loadouts.delete, loadouts.catalogue),
]
