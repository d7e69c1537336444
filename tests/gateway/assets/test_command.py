"""`agentmem-kv assets`, on folders as people have them."""

import io
import os
import subprocess

from matplotlib.figure import Figure

from agentmem_kv import assets
from tests.gateway.assets.conftest import CODE, WIKI, skill, write


def paths(member, name):
    return [file["path"] for file in member.get(f"assets/{name}/files")["files"]]


def test_a_folder_of_skills_goes_in_and_out_without_loss(ada, tmp_path):
    files = {
        "SKILL.md": "\ufeff---\r\nName: pdf\r\ndescription: Use when: a PDF is\r\n"
        "  to be filled\r\nlicense: MIT\r\n---\r\nFill it.",
        "assets/form.bin": bytes(range(256)),
        "scripts/fill.sh": "#!/bin/sh\n",
        ".gitignore": "*.bin",
        "empty": "",
    }
    source = write(tmp_path / "skills" / "pdf-tools", files)
    (source / "scripts/fill.sh").chmod(0o755)
    write(tmp_path / "skills" / "more" / "tidy", skill("Tidy Up", ">-\n  Tidies\n  things"))
    write(tmp_path / "skills" / "broken", {"SKILL.md": "---\nname: broken\n---\n"})
    done = ada.command("assets", "add", "skill", tmp_path / "skills", "--name", "ignored")
    assert done.returncode == 1
    assert "skill:broken failed: SKILL.md has no description" in done.stdout
    assert "not valid YAML" in done.stderr
    described = {asset["name"]: asset["description"] for asset in ada.get("assets")["assets"]}
    assert described == {"broken": "", "pdf": "Use when: a PDF is to be filled", "tidy-up": "Tidies things"}
    assert ada.command("assets", "export", "pdf", tmp_path / "out").returncode == 0
    assert subprocess.run(["diff", "-r", source, tmp_path / "out"]).returncode == 0
    assert [os.access(tmp_path / "out" / path, os.X_OK) for path in ("scripts/fill.sh", "empty")] == [
        True,
        False,
    ]
    assert "is not empty" in ada.command("assets", "export", "pdf", tmp_path / "out").stderr


def test_a_checkout_honours_its_ignore_rules_names_its_revision_and_is_never_run(ada, tmp_path):
    rules = {".gitignore": "*.gen.py\n/pkg/build/\n[z-a]\n", "pkg/app/.gitignore": "!keep.gen.py\n"}
    ignored = dict.fromkeys(
        (
            "pkg/a.gen.py",
            "pkg/build/x.py",
            "pkg/node_modules/x.js",
            "pkg/.env",
            "pkg/env/pyvenv.cfg",
            "pkg/env/x.py",
        ),
        "x = 1",
    )
    code = {f"pkg/{path}": text for path, text in CODE.items()}
    write(
        tmp_path,
        rules
        | ignored
        | code
        | {"pkg/app/keep.gen.py": f"open({str(tmp_path / 'ran')!r}, 'w')", "pkg/logo.png": b"\0"},
    )
    (tmp_path / "pkg/config.txt").symlink_to(".env")
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.run(
        [*git, "rev-parse", "--short=12", "HEAD"], capture_output=True, text=True
    ).stdout.strip()
    add = ("assets", "add", "code", tmp_path / "pkg")
    assert ada.command(*add).stdout == f"code:pkg ready, version 1 is served, with 4 files, {commit}\n"
    assert paths(ada, "pkg") == ["app/.gitignore", "app/cart.py", "app/keep.gen.py", "app/tax.py"]
    assert ada.command(*add).stdout.endswith(", unchanged\n")
    (tmp_path / "pkg/app/cart.py").unlink()
    assert f"version 2 is served, with 3 files, {commit}+changes" in ada.command(*add).stdout
    assert ada.get("assets/pkg/callers", symbol="vat")["symbols"] == []
    assert "version 1 is served" in ada.command("assets", "rollback", "pkg", 1).stdout
    assert "Only its owner" in ada.using("bob").command("assets", "delete", "pkg").stderr
    assert ada.command("assets", "delete", "pkg").returncode == 0
    assert "has no assets" in ada.command("assets", "list").stdout
    assert not (tmp_path / "ran").exists()


def pdf(text):
    (figure := Figure()).text(0.1, 0.5, text)
    figure.savefig(content := io.BytesIO(), format="pdf")
    return content.getvalue()


def test_a_wiki_reads_each_format_and_names_each_file_that_it_cannot(ada, tmp_path):
    pages = {
        "site/Leave.HTML": "<title>Leave</title><h2>Sick days</h2><p>Tell your "
        "<a href='../ops/on-call.html'>lead</a> by nine.<script>x()</script>",
        "policy.pdf": pdf("Laptops are replaced every three years"),
        "notes.txt": "\ufeffParking\r\n=======\r\n\r\nBicycles go in the cellar.\r\n"
        "```\r\n[no](index.md)\r\n```",
        "meta.md": "---\ntitle: 'Style guide'\n---\nUse [commas][a].\n\n[a]: <index.md>",
        "broken.pdf": b"%PDF-1.4 and no more",
        "scan.pdf": pdf(""),
        "wide.txt": "Text".encode("utf-16"),
        "huge.md": bytes(assets.MAX_FILE_BYTES + 1),
    }
    folder = write(tmp_path / "docs", WIKI | pages)
    write(tmp_path, {"secret.md": "The vault opens with swordfish"})
    (folder / "out.md").symlink_to(tmp_path / "secret.md")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop.md").symlink_to("loop.md")
    os.mkfifo(folder / "pipe.md")
    done = ada.command("assets", "add", "wiki", folder)
    assert done.returncode == 0
    for words in (
        "broken.pdf: it is not a readable .pdf file",
        "scan.pdf: it has no text",
        "wide.txt: it is not UTF-8 text",
        "huge.md: left out, because it is over the limit of 20,000,000 bytes",
        "out.md: left out, because it is a link that leaves the folder",
        "up: left out, because it is a link that leaves the folder",
        "loop.md: left out",
        "pipe.md: left out",
    ):
        assert words in done.stderr

    def cited(query):
        return [
            (hit["path"], hit["section"])
            for hit in ada.get("assets/docs/search", query=query, limit=1)["results"]
        ]

    assert cited("laptop replaced") == [("policy.pdf", "Page 1")]
    assert cited("sick") == [("site/Leave.HTML", "Leave > Sick days")]
    assert cited("bicycle") == [("notes.txt", "Parking")]
    assert cited("swordfish") == []
    assert ada.get("assets/docs/page", path="ops/on-call.md")["backlinks"] == ["index.md", "site/Leave.HTML"]
    assert ada.get("assets/docs/page", path="meta.md")["title"] == "Style guide"
    index = ada.get("assets/docs/page", path="index.md")
    assert (index["links"], index["backlinks"]) == (["ops/deploy.md", "ops/on-call.md"], ["meta.md"])


def test_broken_source_costs_only_itself(ada, tmp_path):
    files = {
        "half.py": "from app.tax import vat\ndef ok(): vat()\ndef (:\n",
        "deep.js": "x = " + "[" * 20_000 + "]" * 20_000,
        "bin.py": b"\0",
    }
    done = ada.command("assets", "add", "code", write(tmp_path, CODE | files), "--name", "app")
    assert all(
        words in done.stderr
        for words in (
            "half.py: line 3 does not parse",
            "deep.js: it is nested too deeply",
            "bin.py: it is not UTF-8",
        )
    )
    assert [symbol["name"] for symbol in ada.get("assets/app/callers", symbol="vat")["symbols"]] == [
        "app.cart.total",
        "half.ok",
    ]
