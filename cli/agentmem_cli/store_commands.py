"""The commands that work on the store itself: export, import and verify."""

import os
import sys
import tempfile
from pathlib import Path

from agentmem_kv.errors import Corrupt, InvalidRequest, StartupError
from agentmem_kv.settings import Settings
from agentmem_segment_store import transfer, verification
from agentmem_segment_store.opening import open_store
from agentmem_segment_store.verification import Findings

_STANDARD_STREAM = Path("-")


def run_export(settings: Settings, file: Path) -> None:
    if file == _STANDARD_STREAM and sys.stdout.isatty():
        raise InvalidRequest("An export is binary: send it to a file. Under `docker compose exec`, add -T")
    with open_store(settings, as_it_is=True) as database:
        try:
            if file == _STANDARD_STREAM:
                findings = transfer.export_store(database, sys.stdout.buffer, None)
            elif file.exists() and file.resolve() == Path(database.name).resolve():
                raise InvalidRequest(f"{file} is the store itself")
            else:
                # An earlier backup of this name stays until the new one is whole.
                with tempfile.TemporaryDirectory(dir=file.parent, prefix=".agentmem-") as folder:
                    (partial := Path(folder, "export")).touch(0o600)
                    with partial.open("wb") as output:
                        findings = transfer.export_store(database, output, Path(folder))
                        output.flush()
                        os.fsync(output.fileno())
                    partial.replace(file)
        except OSError as error:
            raise StartupError(f"Cannot write {file}: {error.strerror}") from error
    _report("Exported", findings)


def run_import(settings: Settings, file: Path) -> None:
    try:
        with (
            sys.stdin.buffer if file == _STANDARD_STREAM else file.open("rb") as source,
            open_store(settings) as database,
        ):
            _report("Imported", transfer.import_store(database, source, None))
    except OSError as error:
        raise StartupError(f"Cannot import {file}: {error.strerror}") from error


def run_verify(settings: Settings) -> None:
    with open_store(settings, as_it_is=True) as database:
        _report("Checked", verification.verify(database))


def _report(verb: str, findings: Findings) -> None:
    print(
        f"{verb} {findings.originals:,} originals and {findings.nodes:,} nodes.",
        *findings.problems,
        sep="\n",
        file=sys.stderr,
    )
    if findings.problems:
        raise Corrupt("The store is damaged. What a client sends again is repaired")
