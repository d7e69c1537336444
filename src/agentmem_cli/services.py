"""Running one service in this process."""

import importlib
from enum import StrEnum

from agentmem_kv.logs import configure_logging
from agentmem_kv.settings import Settings


class Service(StrEnum):
    canonicalizer = "canonicalizer"
    segment_store = "segment_store"
    retriever = "retriever"
    gateway = "gateway"


def run_service(service: Service, settings: Settings) -> None:
    configure_logging(service, settings.log_level)
    # Imported by name, so that a process loads only its own service's libraries.
    importlib.import_module(f"agentmem_{service}.service").run(settings)
