"""What an upload and a request about assets may hold."""

import hashlib
import re
from collections.abc import Mapping
from typing import Literal, Protocol

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, check_name, refuse
from agentmem_kv import assets
from agentmem_kv.errors import TooLarge
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import PRIVATE, SHARED
from agentmem_kv.redaction import is_key_file
from agentmem_kv.text import shorten
from agentmem_kv.v1.asset_pb2 import AssetFile, PutAssetRequest

RELATIONS = ("definitions", "callers", "callees", "impact", "imports", "importers", "map")
_DIGEST = re.compile("[0-9a-f]{64}")


class Named(Protocol):
    scope: str
    name: str
    owner: str

    def HasField(self, field_name: Literal["owner"], /) -> bool: ...


def actor_for(caller: Caller, request: Named) -> Actor:
    """Checks the asset's name too. The scope is by default the caller's own."""
    request.scope = request.scope or caller.scope.name
    check_name("scope", request.scope, required=True)
    if not assets.NAME.fullmatch(request.name):
        refuse("name", f"must be up to 64 letters, digits and .@+-_ signs, not {shorten(request.name, 80)!r}")
    actor = caller.actor
    if request.HasField("owner") and request.owner != caller.owner:
        caller.require_admin()
        check_name("owner", request.owner)
        actor.owner = request.owner
    return actor


def check_visibility(visibility: str) -> None:
    check_choice("visibility", visibility or SHARED, (SHARED, PRIVATE))


def rule_files(upload: PutAssetRequest) -> list[AssetFile]:
    return [file for file in upload.files if f"/{file.path}".endswith("/.gitignore") and not upload.selected]


def prepare(upload: PutAssetRequest, stored: Mapping[str, bytes]) -> list[str]:
    """Checks it, hashes its content, sorts its files, and drops those that do not belong.

    `stored` has the rules that it names only by their hashes. Returns the key files that it dropped.
    """
    check_choice("kind", upload.kind, assets.KINDS)
    check_visibility(upload.visibility)
    check_name("revision", upload.revision)
    if not upload.revision.isprintable():
        refuse("revision", "must be one line of text")
    if len(upload.files) > assets.MAX_FILES:
        raise TooLarge(
            f"'files' has {len(upload.files):,} items, more than the limit of {assets.MAX_FILES:,}",
            param="files",
        )
    by_path, selection = dict[str, AssetFile](), assets.Selection(upload.kind)
    for file in upload.files:
        _check_file(file)
        if by_path.setdefault(file.path, file) is not file:
            refuse("files", f"has the path {file.path!r} twice")
    for file in (rules := rule_files(upload)):
        selection.add_rules(
            file.path.removesuffix(".gitignore"), file.content or stored.get(file.sha256, b"")
        )
    wanted = {path: by_path[path] for path in sorted(by_path) if selection.reaches(path)}
    keys = [path for path, file in wanted.items() if is_key_file(path, assets.as_text(file.content))]
    for path in keys:
        del wanted[path]
    if not wanted:
        refuse("files", f"has no file that belongs in an asset of the kind {upload.kind}")
    kept = PutAssetRequest(files=wanted.values())
    for file in (file for file in rules if file.path not in wanted):  # A later sync may name it by its hash.
        kept.files.append(file)
        kept.files[-1].path = ""
    del upload.files[:]
    upload.MergeFrom(kept)
    return keys


def _check_file(file: AssetFile) -> None:
    path = shorten(file.path, 200)
    if not assets.is_path(file.path):
        refuse(
            "files",
            f"has the path {path!r}. A path is relative, with slashes, without . and ..,"
            f" and of up to {assets.PATH_CHARS} characters",
        )
    if not file.HasField("content"):
        if not _DIGEST.fullmatch(file.sha256):
            refuse("files", f"has neither content nor a sha256 of 64 hex digits for {path!r}")
        return
    if len(file.content) > assets.MAX_FILE_BYTES:
        raise TooLarge(
            f"{path!r} is larger than the limit of {assets.MAX_FILE_BYTES:,} bytes for a file", param="files"
        )
    if file.sha256 not in ("", digest := hashlib.sha256(file.content).hexdigest()):
        refuse("files", f"has content for {path!r} that does not match its sha256")
    file.sha256 = digest
