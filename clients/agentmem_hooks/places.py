"""Which gateway and which scope a command means, if it is not told. Hooks use this, so it imports little."""

import json
import os
import re
import zlib

# `agentmem-kv run` sets these for the agent's hooks. The second names the repository whose turns are shared.
THROUGH_GATEWAY, SHARED_REPOSITORY = "AGENTMEM_THROUGH_GATEWAY", "AGENTMEM_SHARED_REPOSITORY"


def local_url(host: str, port: object, has_tls: object) -> str:
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else host
    return f"{'https' if has_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def repository_root(folder: str) -> str:
    """Outside a repository, the folder itself."""
    above = folder = os.path.abspath(folder)
    while not os.path.exists(os.path.join(above, ".git")):
        if above == (above := os.path.dirname(above)):
            return folder
    return above


def _git_folder(folder: str) -> tuple[str, str]:
    """The repository's main folder, and its .git. All its worktrees have the same."""
    git = os.path.join(root := repository_root(folder), ".git")
    if os.path.isfile(git):
        git = os.path.join(root, _read(git).removeprefix("gitdir:").strip())
        if common := _read(os.path.join(git, "commondir")):
            git = os.path.normpath(os.path.join(git, common))
            root = git.removesuffix("/.git")
    return os.path.realpath(root), git


def main_folder(folder: str) -> str:
    return _git_folder(folder)[0]


def shares_file() -> str:
    """It lists, by client, the repositories in which `connect --share` was run."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(config, "agentmem-kv", "shared.json")


def is_shared(folder: str) -> bool:
    try:
        listed = [root for roots in json.loads(_read(shares_file()) or "{}").values() for root in roots]
    except (ValueError, AttributeError, TypeError):
        listed = []
    return main_folder(folder) in (*listed, os.environ.get(SHARED_REPOSITORY))


def repository_scope(folder: str) -> str:
    """The origin's address, which all clones share. Without one, the folder's name and a hash of its path."""
    root, git = _git_folder(folder)
    origin = re.search(
        r'\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?([^\s"]+)',
        _read(os.path.join(git, "config")),
        re.MULTILINE,
    )
    # A protocol, a login and a port differ between clones, and a login may hold a secret.
    address = origin and re.fullmatch(
        r"(?:\w[\w+]*://)?(?:[^/]*@)?([\w.-]+\w)(?::\d+/|[:/]+)(.+?)(?:\.git)?/*", origin[1]
    )
    local = f"{os.path.basename(root)[:100]}-{zlib.crc32(os.fsencode(root)):08x}"
    return (
        (f"{address[1]}/{address[2]}".lower() if address else local).encode(errors="replace").decode()[:200]
    )


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
