"""Running one service in this process."""

import gc
import importlib
from enum import StrEnum

from agentmem_cli.logs import configure_logging
from agentmem_kv import metrics, tracing
from agentmem_kv.settings import Settings


class Service(StrEnum):
    canonicalizer = "canonicalizer"
    segment_store = "segment_store"
    retriever = "retriever"
    kv_monitor = "kv_monitor"
    gateway = "gateway"


def run_service(service: Service, settings: Settings) -> None:
    configure_logging(service, settings)
    # Imported by name, so that a process loads only its own service's libraries.
    module = importlib.import_module(f"agentmem_{service}.service")
    # The modules stay, so no collection need walk them, not even those at exit.
    gc.freeze()
    with tracing.exporting(service), metrics.exposing(service, settings.host, settings.metrics_port):
        module.run(settings)
