"""What the services and the command agree on about assets."""

import re
from contextlib import suppress
from dataclasses import dataclass

import yaml
from pathspec import GitIgnoreSpec

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1.assets_pb2 import Edition
from agentmem_kv.text import valid
from agentmem_kv.v1.asset_pb2 import Asset

KINDS = ("skill", "wiki", "code")
BUILDING, READY, FAILED, ARCHIVED, PURGED = "building", "ready", "failed", "archived", "purged"
NAME = re.compile(r"\w[\w.@+-]{0,63}")
SKILL_FILE = "SKILL.md"
PATH_CHARS = 1000
MAX_FILES = 50_000
MAX_FILE_BYTES = 20_000_000
MAX_VERSION_BYTES = 500_000_000
PAGE_SUFFIXES = (".md", ".markdown", ".mdx", ".html", ".htm", ".txt", ".text", ".rst", ".adoc", ".pdf")
SOURCE_SUFFIXES = (".py", ".js", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_PLAIN_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_COMMENT = re.compile(r"^description: *[^\"'>| ].* #", re.MULTILINE)
_FRONT_MATTER_CHARS = 100_000
# What is no part of a project's own text, even where nothing ignores it.
_NEVER = re.compile(r"node_modules|__pycache__|\.venv|\.hg|\.svn|\.DS_Store", re.IGNORECASE)


def edition_of(asset: Asset, version: int = 0) -> Edition:
    """By default, of the version that is served."""
    return Edition(
        asset_id=asset.id,
        version=version or asset.version,
        kind=asset.kind,
        name=asset.name,
        revision=asset.revision,
    )


def erasure_digest(asset_id: str) -> str:
    """Stands for an asset's index in an erasure."""
    return f"asset-{asset_id}"


def is_path(path: str) -> bool:
    """Whether it stays inside a folder, on any system."""
    is_plain = (
        len(path) <= PATH_CHARS
        and path.count("/") < 100
        and not re.search(r"[\0-\x1f\\\ud800-\udfff]|^\w:", path)
    )
    return is_plain and not {"", ".", ".."} & {*path.split("/")}


def is_skill_file(path: str) -> bool:
    return path.lower() == SKILL_FILE.lower()


class Selection:
    """Which of a folder's files belong to an asset. All of a skill's do."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        # By the folder that has them, which is empty or ends in a slash.
        self._rules: dict[str, GitIgnoreSpec] = {}

    def add_rules(self, folder: str, content: bytes) -> None:
        """A .gitignore, where there is no git to ask."""
        lines = []
        for line in as_text(content).splitlines():
            with suppress(ValueError, re.error):  # Git passes over a wrong pattern too.
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
        self._rules[folder] = GitIgnoreSpec.from_lines(lines, backend="simple")

    def reaches(self, path: str) -> bool:
        """Whether the file belongs, and each folder above it."""
        return all(self.has(path[: at + 1]) for at, char in enumerate(path) if char == "/") and self.has(path)

    def has(self, path: str) -> bool:
        """A folder's path ends in a slash. The folders above it must have been asked about."""
        name = path.rstrip("/").rpartition("/")[2]
        if name == ".git" or self._kind == "skill":
            return name != ".git"
        if _NEVER.fullmatch(name) or (
            self._kind == "wiki" and not path.lower().endswith((*PAGE_SUFFIXES, "/"))
        ):
            return False
        folders = [path[: at + 1] for at in range(len(path) - 2, -1, -1) if path[at] == "/"]
        for folder in (*folders, ""):
            rules = self._rules.get(folder)
            if rules and (is_ignored := rules.check_file(path[len(folder) :]).include) is not None:
                return not is_ignored
        return True


def as_name(words: str) -> str:
    return "-".join(re.findall(r"[\w.@+]+", words.lower())).lstrip(".@+-")[:64].rstrip("-")


def as_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace")


@dataclass(frozen=True)
class SkillHeader:
    name: str
    description: str
    is_yaml: bool
    has_comment: bool


def read_skill_header(text: str) -> SkillHeader:
    """Many skills have an unquoted colon in their description, so what YAML refuses is read line by line."""
    if not (found := _FRONT_MATTER.match(text[:_FRONT_MATTER_CHARS])):
        raise InvalidRequest(
            f"{SKILL_FILE} must start with a name and a description, between two lines of ---"
        )
    fields = None
    with suppress(yaml.YAMLError, RecursionError):
        fields = yaml.load(found[1], yaml.BaseLoader)
    is_yaml = isinstance(fields, dict)
    pairs = fields.items() if isinstance(fields, dict) else _PLAIN_FIELD.findall(found[1])
    texts = {key.lower(): valid(" ".join(value.split())) for key, value in pairs if isinstance(value, str)}
    if not texts.get("description"):
        raise InvalidRequest(f"{SKILL_FILE} has no description, by which a model would know when to load it")
    return SkillHeader(
        texts.get("name", ""), texts["description"], is_yaml, is_yaml and bool(_COMMENT.search(found[1]))
    )
