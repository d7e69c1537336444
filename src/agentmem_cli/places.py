"""Which gateway and which scope a command means, if it is not told. Hooks use this, so it imports little."""

import os
import re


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


def repository_scope(folder: str) -> str:
    """The origin's address, which all clones and worktrees share. Without one, the folder's name."""
    git = os.path.join(root := repository_root(folder), ".git")
    if os.path.isfile(git):
        git = os.path.join(root, _read(git).removeprefix("gitdir:").strip())
        if common := _read(os.path.join(git, "commondir")):
            root = os.path.dirname(git := os.path.normpath(os.path.join(git, common)))
    origin = re.search(
        r'\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?([^\s"]+)',
        _read(os.path.join(git, "config")),
        re.MULTILINE,
    )
    # A protocol, a login and a port differ between clones, and a login may hold a secret.
    address = origin and re.fullmatch(
        r"(?:\w[\w+]*://)?(?:[^/]*@)?([\w.-]+\w)(?::\d+/|[:/]+)(.+?)(?:\.git)?/*", origin[1]
    )
    name = f"{address[1]}/{address[2]}".lower() if address else os.path.basename(root)
    return name.encode(errors="replace").decode()[:200] or "default"


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
