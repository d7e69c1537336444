"""The images that the stack needs: the real ones where they can be pulled, and else stand-ins."""

import hashlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON = re.search(r"ARG BASE=(\S+)", (ROOT / "Dockerfile").read_text())[1]
_PACKAGES = "python3,python3-venv,postgresql,wget,ca-certificates"


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, check=False, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done


def _is_there(image, *, pulls):
    commands = [["image", "inspect"], *[["pull", "--quiet"]] * pulls]
    return any(
        subprocess.run(["docker", *each, image], capture_output=True).returncode == 0 for each in commands
    )


def choose(wanted, checkouts):
    """`wanted` and the result are by service, with the base image under "python"."""
    chosen = {name: image for name, image in wanted.items() if _is_there(image, pulls=True)}
    for name in sorted(wanted.keys() - chosen.keys()):
        chosen[name] = base = _base(checkouts)
        if name != "python":
            chosen[name], folder = f"agentmem-stand-in-{name}", Path(__file__).with_name("stand_ins")
            run(
                "docker",
                "build",
                "--build-arg",
                f"BASE={base}",
                "--target",
                name,
                "--tag",
                chosen[name],
                folder,
            )
    for name, image in wanted.items():
        print(
            f"\n{image}: {'real' if chosen[name] == image else 'cannot be pulled, so it has a stand-in'}",
            end="",
        )
    return chosen


def _base(checkouts):
    """Debian 12, with every wheel that the checkouts' images need, so that a build needs no network."""
    locks = b"".join(
        (each / name).read_bytes() for each in checkouts for name in ("constraints.txt", "pyproject.toml")
    )
    image = f"agentmem-stand-in-python:{hashlib.sha256(locks).hexdigest()[:12]}"
    if not _is_there(image, pulls=False):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "root")
            run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root)
            (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
            for checkout in checkouts:
                needed = run(
                    sys.executable, "scripts/requirements.py", "postgres", "models", cwd=checkout, text=True
                )
                flags = ["--dest", root / "wheels", "--constraint", checkout / "constraints.txt"]
                flags += ["--python-version", "3.11", "--only-binary", ":all:"]
                run(sys.executable, "-m", "pip", "download", *flags, "hatchling", *needed.stdout.splitlines())
            run("tar", "--create", "--file", f"{root}.tar", "--exclude", "*.deb", "--directory", root, ".")
            run("docker", "import", f"{root}.tar", image)
    return image
