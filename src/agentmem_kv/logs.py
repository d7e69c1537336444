"""Logging, set up once per process."""

import logging


def configure_logging(service: str, level: str) -> None:
    logging.basicConfig(level=logging.WARNING, format=f"%(asctime)s %(levelname)s {service}: %(message)s")
    for package in ("agentmem_kv", "agentmem_cli", f"agentmem_{service}"):
        logging.getLogger(package).setLevel(level.upper())
