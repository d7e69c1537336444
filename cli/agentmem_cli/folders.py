"""Reading the folder that is to become an asset. In a checkout, git says what is ignored."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agentmem_kv import assets
from agentmem_kv.errors import TooLarge
from agentmem_kv.redaction import is_key_file

Warn = Callable[[str], None]
_SNIFFED_BYTES = 8000


@dataclass(frozen=True)
class File:
    path: str
    content: bytes
    sha256: str
    executable: bool


def read_folder(root: Path, kind: str, warn: Warn) -> list[File]:
    files, size_bytes = list[File](), 0
    for path, entry in _entries(root.resolve(), _Selection(root.resolve(), kind), "", warn):
        try:
            if (status := entry.stat()).st_size > assets.MAX_FILE_BYTES:
                warn(f"{path}: left out, because it is over the limit of {assets.MAX_FILE_BYTES:,} bytes")
                continue
            content = Path(entry.path).read_bytes()
        except OSError as error:
            warn(f"{path}: left out, because it cannot be read: {error.strerror}")
            continue
        if is_key_file(path, assets.as_text(content)) or is_key_file(
            os.path.relpath(os.path.realpath(entry), root.resolve())
        ):
            warn(f"{path}: left out, because it holds keys")
            continue
        # A source file that is no text stays, so that the gateway says so.
        if kind == "code" and b"\0" in content[:_SNIFFED_BYTES] and not path.endswith(assets.SOURCE_SUFFIXES):
            continue
        files.append(File(path, content, hashlib.sha256(content).hexdigest(), bool(status.st_mode & 0o100)))
        if (
            len(files) > assets.MAX_FILES
            or (size_bytes := size_bytes + len(content)) > assets.MAX_VERSION_BYTES
        ):
            raise TooLarge(
                f"{root} holds more than the limit of {assets.MAX_FILES:,} files or"
                f" {assets.MAX_VERSION_BYTES:,} bytes for an asset."
                " Add its folders one by one, or list what is not needed in a .gitignore"
            )
    return files


class _Selection(assets.Selection):
    """Outside a checkout, or where git ignores the root itself, the .gitignore files below the root apply."""

    def __init__(self, root: Path, kind: str) -> None:
        super().__init__(kind)
        self._root, self._listed = root, set[str]()

    def enter(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> None:
        if not folder or (self._listed and ".git" in entries):  # A submodule has a list of its own.
            names = git(self._root / folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
            for path in (PurePosixPath(folder, name) for name in names.split("\0") if name):
                self._listed.update(map(str, (path, *path.parents)))
        if not self._listed and (rules := entries.get(".gitignore")) and rules.is_file(follow_symlinks=False):
            self.add_rules(folder, Path(rules.path).read_bytes())

    def has(self, path: str) -> bool:
        return super().has(path) and (not self._listed or path.rstrip("/") in self._listed)


def _entries(
    root: Path, selection: _Selection, folder: str, warn: Warn
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    try:
        with os.scandir(root / folder) as listed:
            entries = {entry.name: entry for entry in listed}
        selection.enter(folder, entries)
    except OSError as error:
        warn(f"{folder or root}: left out, because it cannot be read: {error.strerror}")
        return
    for name, entry in sorted(entries.items()) if not (folder and "pyvenv.cfg" in entries) else ():
        path, is_folder = folder + name, os.path.isdir(entry)
        if not selection.has(f"{path}/" if is_folder else path):
            continue
        if not assets.is_path(path):
            warn(f"{path!r}: left out, because its name is too long, or not plain text")
        elif entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(root):
            warn(f"{path}: left out, because it is a link that leaves the folder")
        elif entry.is_symlink() and not selection.reaches(
            Path(os.path.realpath(entry)).relative_to(root).as_posix()
        ):
            warn(f"{path}: left out, because it is a link to a file that is left out")
        elif is_folder and entry.is_symlink():
            warn(f"{path}: left out, because it is a link to a folder")
        elif is_folder:
            yield from _entries(root, selection, f"{path}/", warn)
        elif os.path.isfile(entry):
            yield path, entry
        else:
            warn(f"{path}: left out, because it is not a file, or is a link to none")


def skill_folders(root: Path, warn: Warn) -> list[Path]:
    """The folder itself if it is a skill, or else the skills below it."""
    found = []
    for folder, folders, names in os.walk(root):
        if any(map(assets.is_skill_file, names)):
            found.append(Path(folder))
            folders.clear()
        folders[:] = sorted(name for name in folders if name not in (".git", "node_modules"))
        for link in (path for name in folders if (path := Path(folder, name)).is_symlink()):
            if not link.resolve().is_relative_to(root.resolve()):
                warn(f"{link.relative_to(root)}: left out, because it is a link that leaves the folder")
    return found


def git(folder: Path, *arguments: str) -> str:
    """Empty if git fails or is missing."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        return (
            subprocess.run(command, capture_output=True, check=True, timeout=30)
            .stdout.decode(errors="replace")
            .strip()
        )
    return ""


def revision_of(folder: Path) -> str:
    commit = git(folder, "rev-parse", "--short=12", "HEAD")
    return commit + "+changes" * bool(commit and git(folder, "status", "--porcelain", "."))
