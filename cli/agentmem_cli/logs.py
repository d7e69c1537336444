"""Logging, set up once per process. Fields of a log call go in `extra={"fields": {...}}`."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from agentmem_kv import tracing
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject


class _Formatter(logging.Formatter):
    def __init__(self, service: str, *, as_json: bool, with_error_text: bool) -> None:
        super().__init__()
        self._service, self._as_json, self._with_error_text = service, as_json, with_error_text

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: JsonObject = dict(getattr(record, "fields", {}))
        if trace_id := tracing.current_trace_id():
            fields["trace_id"] = trace_id
        error = self._describe(record.exc_info[1]) if record.exc_info and record.exc_info[1] else ""
        if self._as_json:
            line = {"time": time, "level": record.levelname.lower(), "service": self._service}
            return json.dumps(
                line | {"message": record.getMessage()} | fields | ({"error": error} if error else {})
            )
        pairs = "".join(f" {name}={json.dumps(value)}" for name, value in fields.items())
        return f"{time} {record.levelname} {self._service}: {record.getMessage()}{pairs}\n{error}".rstrip()

    def _describe(self, error: BaseException) -> str:
        if self._with_error_text:
            return "".join(traceback.format_exception(error))
        # An exception's message may quote a prompt.
        frames = "".join(traceback.format_tb(error.__traceback__))
        return f"Traceback (most recent call last):\n{frames}{type(error).__qualname__}"


def configure_logging(service: str, settings: Settings) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(service, as_json=as_json, with_error_text=settings.log_level == "debug"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    # The Hub's client would log each retry twice, by its own handler and by ours. We log the outcome.
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
    for package in ("agentmem_kv", "agentmem_cli", f"agentmem_{service}"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
