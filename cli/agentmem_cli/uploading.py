"""Sending a folder to the gateway: only the content that it lacks, and then waiting for the build."""

import base64
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from agentmem_cli.folders import File
from agentmem_cli.remote import Remote
from agentmem_kv import assets
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.text import JsonObject

_BATCH_BYTES = 20_000_000
_TIMEOUT_S = 300
_POLL_S = 0.25
# It takes a stage, and how much of it is done, of how much.
Report = Callable[[str, int, int], None]


def skill_name(folder: Path, files: Sequence[File]) -> str:
    """That of its front matter, or else of its folder."""
    texts = [assets.as_text(file.content) for file in files if assets.is_skill_file(file.path)]
    try:
        name = assets.read_skill_header("".join(texts[:1])).name
    except InvalidRequest:  # The gateway says what is wrong, and keeps that with the asset.
        name = ""
    return assets.as_name(name) or assets.as_name(folder.resolve().name)


def upload(
    remote: Remote, name: str, fields: JsonObject, files: Sequence[File], report: Report
) -> JsonObject:
    """Returns the gateway's last answer, with the asset as it stands after its build."""
    path, contents = remote.path("/v1/assets", name), {file.sha256: file.content for file in files}
    batch, total = dict[str, bytes](), 0
    while True:
        listed = []
        for file in files:
            listed.append(entry := dict[str, object](path=file.path, sha256=file.sha256))
            if file.executable:
                entry["executable"] = True
            if (content := batch.pop(file.sha256, None)) is not None:
                entry["content"] = base64.b64encode(content).decode()
        answer: JsonObject = remote.call("PUT", path, fields | {"files": listed, "wait": 1}, _TIMEOUT_S)
        if not (missing := answer["missing"]):
            break
        total, room = max(total, len(missing)), _BATCH_BYTES
        report("Sending", total - len(missing), total)
        for digest in missing:
            if (room := room - len(contents[digest])) >= 0 or not batch:
                batch[digest] = contents[digest]
    version = answer["asset"]["building_version"]
    while version and (asset := answer["asset"])["building_version"] == version:
        report("Indexing", asset["indexed_files"], asset["building_files"])
        time.sleep(_POLL_S)
        answer["asset"] = remote.get(remote.path("/v1/assets", name, scope=fields["scope"]))
    if version and answer["asset"]["building_version"]:
        raise AgentMemError(f"Another version of {name} was added while this one was being built")
    return answer
