"""What a run was made with: code, versions, hardware, data. And the GPUs' energy."""

import hashlib
import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from agentmem_kv.text import JsonObject

_PACKAGES = ("agentmem-kv", "torch", "sentence-transformers", "tokenizers", "nltk")


def describe() -> JsonObject:
    return {"commit": _commit(), "versions": _versions(), "hardware": _hardware()}


@cache
def sha256(path: Path) -> str:
    """Of a folder: of its files' names and hashes."""
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file())
        listing = "".join(f"{sha256(each)}  {each.relative_to(path).as_posix()}\n" for each in files)
        return hashlib.sha256(listing.encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_revision(name: str) -> str | None:
    """The commit that the Hugging Face cache holds. None for a model from anywhere else."""
    with suppress(ValueError):
        if isinstance(path := try_to_load_from_cache(name, "config.json"), str):
            return Path(path).parent.name
    return None


def energy_totals() -> dict[str, float]:
    """What all of the machine's GPUs have used. Empty without NVML."""
    nvml, gpus = _gpus()
    if gpus:
        with suppress(nvml.NVMLError):  # Older cards have no such counter.
            return {"gpu_energy_j": sum(map(nvml.nvmlDeviceGetTotalEnergyConsumption, gpus)) / 1000}
    return {}


@cache
def _gpus() -> tuple[Any, list[Any]]:
    try:
        import pynvml
    except ImportError:
        return None, []
    try:
        pynvml.nvmlInit()
        return pynvml, [pynvml.nvmlDeviceGetHandleByIndex(at) for at in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return pynvml, []


def _commit() -> str | None:
    """None unless this file is in a checkout."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(Path(__file__).parent), *arguments]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if git("ls-files", Path(__file__).name):
            changed = git("status", "--porcelain", "--untracked-files=no", ":/", ":/!bench/results")
            return git("rev-parse", "HEAD") + "-changed" * bool(changed)
    return None


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    nvml, gpus = _gpus()
    if gpus:
        found["gpu-driver"] = nvml.nvmlSystemGetDriverVersion()
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _hardware() -> JsonObject:
    cpu, (nvml, gpus) = platform.processor(), _gpus()
    with suppress(OSError):
        cpu = next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), cpu)
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu,
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9),
        "gpus": [nvml.nvmlDeviceGetName(each) for each in gpus],
    }
