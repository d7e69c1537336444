"""Running one service in this process."""

import gc
import importlib
from enum import StrEnum
from types import ModuleType

from agentmem_cli.logs import configure_logging
from agentmem_kv import metrics, tracing
from agentmem_kv.settings import Settings


class Service(StrEnum):
    canonicalizer = "canonicalizer"
    segment_store = "segment_store"
    retriever = "retriever"
    kv_monitor = "kv_monitor"
    gateway = "gateway"


def load(service: Service) -> ModuleType:
    """It is imported by name, so that a process loads only its own service's libraries."""
    # The modules stay, so no collection need walk them: not while they load, and not at exit.
    gc.disable()
    try:
        return importlib.import_module(f"agentmem_{service}.service")
    finally:
        gc.freeze()
        gc.enable()


def run_service(service: Service, settings: Settings) -> None:
    configure_logging(service, settings)
    module = load(service)
    with tracing.exporting(service), metrics.exposing(service, settings.host, settings.metrics_port):
        module.run(settings)
