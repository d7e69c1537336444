"""Building one version's index. A file is parsed only if neither this process nor the store has its index."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from google.protobuf.empty_pb2 import Empty

from agentmem_kv import assets
from agentmem_kv.errors import DiskFull, InvalidRequest, Unavailable
from agentmem_kv.internal.v1.assets_pb2 import BlobQuery, Blobs, BuildState, Edition, ManifestQuery
from agentmem_kv.text import shorten
from agentmem_kv.tokens import ESTIMATE
from agentmem_kv.v1.asset_pb2 import ListAssetFilesResponse
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.indexed import Indexed, index_key, pack, suffix_of, unpack
from agentmem_retriever.assets.reading import index_files
from agentmem_retriever.assets.shelf import File, Shelf
from agentmem_retriever.originals.helper import Helper
from agentmem_retriever.originals.store import Store
from agentmem_retriever.views.control_tokens import without_gained_tokens
from agentmem_retriever.wording import counted

_BATCH_FILES = 25
_KEYS = 500
# The helper may have died of something else, so such a file is parsed again at the next build.
_CRASHED = "the parser crashed on it"
_WARNINGS = 100
# A new shelf is begun once other versions' indexes on it take more than this, and more than this version's.
_SPARE_BYTES = 5 << 20
_DESCRIPTION_CHARS = 1024


class Build:
    def __init__(self, tenant: str, edition: Edition, store: Store, helpers: Sequence[Helper]) -> None:
        self._tenant, self._edition, self._store, self._helpers = tenant, edition, store, helpers
        self.done = threading.Event()
        self.outcome: Index | Exception | None = None
        self.indexed_files = 0
        self._shelf: Shelf

    def run(self, earlier: Sequence[Index]) -> Index:
        edition = self._edition
        listed = self._store.perform(self._tenant, ManifestQuery(edition=edition), ListAssetFilesResponse)
        digests = {file.path: file.sha256 for file in listed.files}
        keys = {path: index_key(edition.kind, path, digest) for path, digest in digests.items()}
        shelf = earlier[-1].shelf if earlier else Shelf()
        own_bytes = sum(shelf.files[key].packed_bytes for key in {*keys.values()} if key in shelf.files)
        if shelf.packed_bytes - own_bytes > max(_SPARE_BYTES, own_bytes):
            shelf = Shelf()
        self._shelf = shelf
        usable = {key for key in keys.values() if key in shelf.files and shelf.files[key].problem != _CRASHED}
        for key, packed in self._blobs(sorted({*keys.values()} - usable), indexes=True):
            if (indexed := unpack(packed)) and indexed.problem != _CRASHED:
                shelf.put(key, packed, indexed)
                usable.add(key)
        self.indexed_files = len(usable)
        new = [
            *{
                key: (key, suffix_of(path), digests[path]) for path, key in keys.items() if key not in usable
            }.values()
        ]
        batches = iter([new[start : start + _BATCH_FILES] for start in range(0, len(new), _BATCH_FILES)])

        def work(helper: Helper) -> None:
            for batch in batches:
                self._parse(helper, batch)

        with ThreadPoolExecutor(len(self._helpers)) as threads:
            list(threads.map(work, self._helpers[: 1 + len(new) // _BATCH_FILES]))
        return Index(edition, shelf, {path: shelf.files[key] for path, key in keys.items()}, digests)

    def _blobs(self, keys: Sequence[str], *, indexes: bool) -> Iterator[tuple[str, bytes]]:
        while keys:
            query = BlobQuery(asset_id=self._edition.asset_id, keys=keys[:_KEYS], indexes=indexes)
            found = self._store.perform(self._tenant, query, Blobs).blobs
            yield from found.items()
            keys = keys[len(found) :]

    def _parse(self, helper: Helper, batch: Sequence[tuple[str, str, str]]) -> None:
        contents = dict(self._blobs(sorted({digest for *_, digest in batch}), indexes=False))
        packed = self._indexed(helper, [(suffix, contents[digest]) for _, suffix, digest in batch])
        made = Blobs(
            asset_id=self._edition.asset_id, blobs=dict(zip((key for key, *_ in batch), packed, strict=True))
        )
        with suppress(DiskFull):  # They are then made again after a restart.
            self._store.perform(self._tenant, made, Empty)
        for key, data in made.blobs.items():
            self._shelf.put(key, data, unpack(data) or Indexed())
        self.indexed_files += len(batch)

    def _indexed(self, helper: Helper, files: Sequence[tuple[str, bytes]], tries: int = 3) -> list[bytes]:
        """If the helper dies, the files are tried singly, to find the one that kills it."""
        try:
            return helper.call(
                sum(len(content) for _, content in files), index_files, self._edition.kind, files
            )
        except Unavailable:
            if tries > 1:
                return [self._indexed(helper, [file], tries - 1)[0] for file in files]
            return [pack(Indexed(problem=_CRASHED))]


def verdict(index: Index) -> BuildState:
    """Whether the version can be served, and what its owner should know."""
    files, kind = index.files, index.edition.kind
    state = BuildState(is_done=True, indexed_files=len(files))
    warnings = [f"{path}: {file.problem}" for path, file in files.items() if file.problem]
    try:
        if kind == "skill":
            state.description = _skill(index, warnings)
        else:
            state.description = _wiki(files) if kind == "wiki" else _code(files)
    except InvalidRequest as error:
        state.error = "; ".join([error.message, *warnings[:3]])
    state.description = without_gained_tokens(state.description, "", ESTIMATE)
    state.warnings.extend(warnings[:_WARNINGS])
    if len(warnings) > _WARNINGS:
        state.warnings.append(f"{counted(len(warnings) - _WARNINGS, 'more file')} had a problem")
    return state


def _skill(index: Index, warnings: list[str]) -> str:
    if not (path := next(filter(assets.is_skill_file, index.files), "")):
        raise InvalidRequest(f"A skill needs a {assets.SKILL_FILE} at its root")
    header = assets.read_skill_header(index.text(path))
    if not header.is_yaml:
        warnings.append(f"{path}: its front matter is not valid YAML, so it was read line by line")
    if header.has_comment:
        warnings.append(f"{path}: its description ends at a #. Put it in quotes to keep the rest")
    if header.name != index.edition.name:
        warnings.append(
            f"{path}: its name is {shorten(header.name, 80)!r}, but the asset's is {index.edition.name!r}"
        )
    if len(header.description) > _DESCRIPTION_CHARS:
        warnings.append(
            f"{path}: only the first {_DESCRIPTION_CHARS:,} characters of its description are shown"
        )
    return shorten(header.description, _DESCRIPTION_CHARS)


def _wiki(files: Mapping[str, File]) -> str:
    if not (pages := {path: file for path, file in files.items() if file.passages}):
        raise InvalidRequest("No file has any text. A wiki reads Markdown, HTML, text and PDF")
    titles = [
        shorten(pages[path].title or path, 40)
        for path in sorted(pages, key=lambda path: path.count("/"))[:12]
    ]
    return f"{counted(len(pages), 'page')}: {', '.join(titles)}{', …' * (len(pages) > len(titles))}"


def _code(files: Mapping[str, File]) -> str:
    if not any(file.passages for file in files.values()):
        raise InvalidRequest("No file has any text")
    folders = sorted({path.partition("/")[0] for path, file in files.items() if file.code and "/" in path})
    return shorten(f"source code in {', '.join(folders)}", 160) if folders else "source code"
