"""Which files an import means, by each language's rules. Only paths and manifests are looked at."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from agentmem_retriever.assets.code.languages.go import Go
from agentmem_retriever.assets.code.languages.java import Java
from agentmem_retriever.assets.code.languages.python import Python
from agentmem_retriever.assets.code.languages.rust import Rust
from agentmem_retriever.assets.code.parsing import reader_of

# Files that stand for their folder.
FOLDER_FILES = ("__init__", "index", "mod", "lib", "main")
_SCRIPTS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts")
_MANIFESTS = {
    "go.mod": re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE),
    "package.json": re.compile(r'"name"\s*:\s*"([^"]+)"'),
    "Cargo.toml": re.compile(r'^name\s*=\s*"([^"]+)"', re.MULTILINE),
}


def _ancestors(path: str) -> Iterator[str]:
    """Its folders, the nearest first. The root is the empty string."""
    while path:
        yield (path := path.rpartition("/")[0])


def _join(*parts: str) -> str:
    return "" if (path := posixpath.normpath(posixpath.join(*parts))) == "." else path


class Modules:
    """An answer is the path of a file, or of a folder with a slash at its end."""

    def __init__(self, paths: Iterable[str], text_of: Callable[[str], str]) -> None:
        self._paths, self._folders = set(paths), set[str]()
        # By the manifest's own name, and the name that it gives its folder.
        self._named: dict[tuple[str, str], str] = {}
        # The folders that hold a file or a folder of each name, less its suffix.
        self._holders = defaultdict[str, set[str]](set)
        for path in sorted(self._paths):
            folder, _, name = path.rpartition("/")
            if name in _MANIFESTS and (found := _MANIFESTS[name].search(text_of(path))):
                self._named.setdefault(
                    (name, found[1].replace("-", "_") if name == "Cargo.toml" else found[1]), folder
                )
            if reader_of(path):
                self._holders[name.partition(".")[0]].add(folder)
                while folder not in self._folders:
                    self._folders.add(folder)
                    folder, _, name = folder.rpartition("/")
                    self._holders[name].add(folder)

    def find(self, importer: str, spec: str) -> list[str]:
        reader, folder = reader_of(importer), importer.rpartition("/")[0]
        if reader in (Go, Java):
            folders = (
                [folder]
                if spec == "."
                else self._go(spec)
                if reader is Go
                else self._ending(spec.replace(".", "/"))
            )
            return [f"{found}/" for found in folders if found in self._folders]
        finder = self._python if reader is Python else self._rust if reader is Rust else self._script
        return next(([found] for found in finder(importer, spec) if found), [])

    def child(self, module: str, name: str) -> str:
        """A submodule of a Python package, or of a Rust module."""
        folder, _, file = module.rpartition("/")
        if module.endswith(".rs"):
            return self._rust_file(_join(folder if file[:-3] in FOLDER_FILES else module[:-3], name))
        return self._python_file(_join(folder, name)) if file in ("", "__init__.py") else ""

    def crate(self, name: str) -> str:
        folder = self._named.get(("Cargo.toml", name))
        return "" if folder is None else self._first(_join(folder, "src/lib.rs"))

    def _first(self, *paths: str) -> str:
        return next((path for path in paths if path in self._paths), "")

    def _ending(self, end: str) -> list[str]:
        """The paths, less their suffix, that end so."""
        name = end.rpartition("/")[2]
        return sorted(
            path
            for folder in self._holders.get(name, ())
            if f"/{(path := _join(folder, name))}".endswith(f"/{end}")
        )

    def _python_file(self, stem: str) -> str:
        return self._first(_join(stem, "__init__.py"), f"{stem}.py") or (
            f"{stem}/" if stem in self._folders else ""
        )

    def _python(self, importer: str, spec: str) -> Iterator[str]:
        path, (top, _, rest) = spec.lstrip(".").replace(".", "/"), spec.partition(".")
        if dots := len(spec) - len(spec.lstrip(".")):
            yield self._python_file(_join(importer, *[".."] * dots, path))
            return
        is_standard = top in sys.stdlib_module_names
        roots = [
            *_ancestors(importer),
            *(() if is_standard else sorted(self._holders.get(top, ()), key=lambda root: (len(root), root))),
        ]
        found = [
            self._python_file(_join(root, path))
            for root in roots
            if _join(root, "__init__.py") not in self._paths
        ]
        yield from (one for one in found if one.endswith(".py"))
        if not is_standard:
            yield from found
            if "__init__.py" in self._paths:  # The root is itself a package, whose name is not known.
                yield self._python_file(path)
                yield self._python_file(rest.replace(".", "/"))

    def _script(self, importer: str, spec: str) -> Iterator[str]:
        spec = re.sub(r"\.[mc]?[jt]sx?$", "", spec.replace("%20", " "))
        stems = [_join(importer, "..", spec)]
        if not spec.startswith("."):
            # A package of the same repository, or else an alias for one of its folders.
            parts, length = spec.split("/"), 2 if spec[:1] == "@" else 1
            name, rest = "/".join(parts[:length]), "/".join(parts[length:])
            folder = self._named.get(("package.json", name))
            stems = [] if folder is None else [_join(folder, "src", rest), _join(folder, rest)]
            if "/" in spec and (aliased := re.sub("^[@~#$]/?", "", spec)):
                stems += sorted(
                    self._ending(aliased), key=lambda stem: -len(posixpath.commonprefix([stem, importer]))
                )
        for stem in stems:
            yield self._first(
                *(base + suffix for base in (stem, _join(stem, "index")) for suffix in _SCRIPTS)
            )

    def _go(self, spec: str) -> list[str]:
        for (manifest, name), folder in sorted(self._named.items(), reverse=True):
            if manifest == "go.mod" and f"{spec}/".startswith(f"{name}/"):
                return [_join(folder, spec[len(name) + 1 :])]
        parts = spec.split("/")
        ends = ("/".join(parts[start:]) for start in range(1, len(parts)) if "." in parts[0])
        has_module = any(manifest == "go.mod" for manifest, _ in self._named)
        return [] if has_module else [end for end in ends if end in self._folders][:1]

    def _rust_file(self, stem: str) -> str:
        return self._first(f"{stem}.rs", *(_join(stem, f"{name}.rs") for name in ("mod", "lib", "main")))

    def _rust(self, importer: str, spec: str) -> Iterator[str]:
        if spec == "crate":
            for folder in _ancestors(importer):
                yield self._first(_join(folder, "lib.rs"), _join(folder, "main.rs"))
            yield importer
        elif spec == "super":
            yield self._rust_file(_join(importer, "../.." if importer.endswith("/mod.rs") else ".."))
        else:
            yield self.child(importer, spec[2:]) or self._rust_file(_join(importer, "..", spec))
