"""Every setting, with its default. Flags beat variables, which beat the config file."""

import json
import os
import re
import ssl
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import re2
from pydantic import (
    BaseModel,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from agentmem_kv.errors import StartupError
from agentmem_kv.memories import NAME_CHARS

Mode = Literal["auto", "always", "canonical", "off"]
Profile = Literal["auto", "fast", "thorough"]
Fusion = Literal["blend", "rrf"]
Band = Literal["stable", "context", "volatile", "per_request"]
Stream = Literal["lexical", "dense", "graph"]
DEADLINE_MS = 400
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NO_MODEL = "none"
_LINES_TOKENS = 8000
# A band's pattern that has a group of this name moves only that group, and not the whole line.
PART_GROUP = "only"
Port = Annotated[int, Field(ge=0, le=65535)]
Budget = Annotated[int, Field(ge=150)]
_SECRETS = (
    "api_keys",
    "upstream_api_key",
    "consolidation_api_key",
    "internal_token",
    "database_password",
    "qdrant_api_key",
)
_ZMQ_ENDPOINT = re.compile(
    r"ipc://\S{1,100}|tcp://(?:\*|[A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:.]+\]):(\d{1,5})", re.ASCII
)


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "agentmem-kv"


class ApiKey(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str = Field(min_length=1, repr=False)
    tenant: str = Field(pattern=r"^[\w.@-]{1,128}$")
    owner: str = ""
    admin: bool = False
    # For a client that cannot set the headers of these names.
    scope: str = Field(default="", max_length=NAME_CHARS)
    inject: bool = False
    mode: Mode | None = None

    @model_validator(mode="after")
    def _check_inject(self) -> Self:
        if self.inject and not self.scope:
            raise ValueError("inject needs a scope")
        return self


class ToolPolicy(BaseModel):
    """Overrides for one tool's results."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    offload: bool = True
    threshold_tokens: Annotated[int, Field(ge=300)] | None = None
    view_budget: Budget | None = None


class KvEvents(BaseModel):
    """Where one engine reports on its cache."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    publisher: str
    replay: str
    metrics: str = ""

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not 2 <= len(parts := [each.strip() for each in value.split(",")]) <= 3:
            raise ValueError(
                "must be PUB,REPLAY or PUB,REPLAY,METRICS_URL, such as tcp://host:5557,tcp://host:5607"
            )
        return dict(zip(cls.model_fields, parts, strict=False))

    @field_validator("publisher", "replay")
    @classmethod
    def _check_endpoint(cls, value: str) -> str:
        found = _ZMQ_ENDPOINT.fullmatch(value)
        if not found or not 0 < int(found[1] or 1) < 65536:
            raise ValueError("must be tcp://HOST:PORT or ipc://PATH")
        return value

    @field_validator("metrics")
    @classmethod
    def _check_metrics(cls, value: str) -> str:
        url = urlsplit(value)
        if value and (url.scheme not in ("http", "https") or not url.hostname or url.port == 0):
            raise ValueError("must be an http(s) URL, such as http://host:8000/metrics")
        return value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AGENTMEM_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    upstream: str = "http://127.0.0.1:8000/v1"
    upstream_api_key: str = Field("", repr=False)
    upstream_timeout_s: float = Field(600, gt=0)
    host: str = "127.0.0.1"
    published_host: str = ""
    allow_anonymous: bool = False
    send_cache_salt: bool = True
    max_open_requests: int = Field(1024, ge=1)
    max_hold_s: float = Field(300, ge=0, le=86_400)
    max_waiting_requests: int = Field(256, ge=1)
    keep_alive_s: float = Field(10, ge=0.1, le=3600)
    drain_s: float = Field(25, ge=0, le=3600)
    http_port: Port = 8080
    grpc_port: Port = 50051
    api_keys: Annotated[tuple[ApiKey, ...], NoDecode] = ()
    data_dir: Path = Field(default_factory=_default_data_dir)
    database_url: str = Field("", repr=False, pattern=r"^(postgres(ql)?://\S*)?$")
    database_password: str = Field("", repr=False)
    secrets_dir: DirectoryPath | None = None
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    retention_mb: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    retention_grace_s: float = Field(3600, ge=1, le=1e9)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"
    metrics_port: Port | None = None
    kv_events: Annotated[tuple[KvEvents, ...], NoDecode] = ()
    inspector_requests: int = Field(1000, ge=0, le=100_000)
    trace_url: str = Field(
        "http://127.0.0.1:16686/trace/{trace_id}", pattern=r"^https?://\S*\{trace_id\}\S*$"
    )

    mode: Mode = "auto"
    tokenizer: str = ""
    context_budget: Annotated[int, Field(ge=1000)] | None = None
    min_context_budget: int = Field(24_000, ge=1000)
    threshold_tokens: int = Field(1000, ge=300)
    view_budget: Budget = 1100
    whole_tokens: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    line_numbers: Literal["sparse", "all"] = "sparse"
    tool_budget: int = Field(16_000, ge=0)
    follow_up_budget: Annotated[int, Field(ge=0)] | None = None
    recall_budget: Budget = 1000
    max_recall_rounds: int = Field(6, ge=1, le=100)
    output_markers: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    band_patterns: dict[Band, tuple[str, ...]] = {}
    tool_policies: dict[str, ToolPolicy] = {}
    asset_budget: Budget = 1000
    asset_index_mb: int = Field(1000, ge=1)
    memory_budget: Budget = 2000
    memory_streams: Annotated[tuple[Stream, ...], Field(min_length=1)] = ("lexical", "dense", "graph")
    memory_recency: bool = False
    memory_index_mb: int = Field(400, ge=1)
    memory_scope_cap: Annotated[int, Field(ge=1)] | None = None
    consolidation_model: str = ""
    consolidation_upstream: str = ""
    consolidation_api_key: str = Field("", repr=False)
    consolidation_idle_s: float = Field(120, ge=0.1, le=1e6)
    consolidation_daily_tokens: int = Field(2_000_000, ge=1)

    profile: Profile = "auto"
    deadline_ms: Annotated[int, Field(ge=100)] | None = None
    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    rerank_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    rerank_candidates: int = Field(32, ge=2, le=1000)
    fusion: Fusion = "blend"
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    qdrant_url: str = Field("", pattern=r"^(https?://\S+)?$")
    qdrant_api_key: str = Field("", repr=False)

    internal_token: str = Field("", repr=False, pattern=r"^[!-~]*$")
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None
    listen: str = ""
    canonicalizer_address: str = "127.0.0.1:50061"
    segment_store_address: str = "127.0.0.1:50062"
    retriever_address: str = "127.0.0.1:50063"
    kv_monitor_address: str = "127.0.0.1:50064"

    @field_validator("upstream", mode="before")
    @classmethod
    def _join_upstreams(cls, value: Any) -> Any:
        return " ".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("upstream")
    @classmethod
    def _check_upstreams(cls, value: str) -> str:
        # A comma or a semicolon may follow each URL.
        urls = [*map(_checked_upstream, re.sub(r"[,;](?=\s|https?://|$)", " ", value).split() or [""])]
        if len({*map(_engine_name, urls)}) < len(urls):
            raise ValueError("the same engine is listed twice")
        return " ".join(urls)

    @field_validator("consolidation_upstream")
    @classmethod
    def _check_upstream(cls, value: str) -> str:
        return value and _checked_upstream(value)

    @field_validator("band_patterns")
    @classmethod
    def _check_patterns(cls, value: dict[Band, tuple[str, ...]]) -> dict[Band, tuple[str, ...]]:
        options = re2.Options()
        options.log_errors = False
        for pattern in (each for patterns in value.values() for each in patterns):
            try:
                re2.compile(pattern, options)
            except re2.error as error:
                raise ValueError(f"{pattern!r} is not an RE2 pattern: {error.args[0].decode()}") from None
        return value

    @field_validator("data_dir")
    @classmethod
    def _expand_data_dir(cls, value: Path) -> Path:
        return value.expanduser().absolute()

    @field_validator("kv_events", mode="before")
    @classmethod
    def _parse_engines(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.startswith("[") else re.sub(r"\s*,\s*", ",", value).split()

    @field_validator("api_keys", mode="before")
    @classmethod
    def _parse_keys(cls, value: Any) -> Any:
        entries = value
        if isinstance(value, str):
            entries = json.loads(value) if re.match(r'\s*\[\s*[{"]', value) else value.split(",")
        if not isinstance(entries, list | tuple):
            return value
        return [_parse_key(entry) if isinstance(entry, str) else entry for entry in entries]

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, value: tuple[ApiKey, ...]) -> tuple[ApiKey, ...]:
        if len({entry.key for entry in value}) < len(value):
            raise ValueError("the same key is listed twice")
        return value

    @model_validator(mode="after")
    def _check_certificates(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("tls_cert and tls_key must be set together")
        try:
            if self.tls_cert:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                    self.tls_cert, self.tls_key, password=""
                )
            if self.tls_ca:
                ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise ValueError(
                f"tls_cert, tls_key and tls_ca must be readable PEM files that match: {error}"
            ) from None
        return self

    @property
    def upstreams(self) -> dict[str, str]:
        """The engines' base URLs, by their names."""
        return {_engine_name(url): url for url in self.upstream.split()}

    @property
    def lines_tokens(self) -> int:
        """The most that one recall call gives of a range of lines, or of an asset's file."""
        return _LINES_TOKENS if self.whole_tokens is None else self.whole_tokens

    def listen_address(self, service: str) -> str:
        """Where a back-end service listens: by default, where the others look for it."""
        return self.listen or str(getattr(self, f"{service}_address"))


def _checked_upstream(value: str) -> str:
    url = urlsplit(value := value.rstrip("/"))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or value[-3:] != "/v1":
        raise ValueError("must be an http(s) URL that ends in /v1, such as http://127.0.0.1:8000/v1")
    return value


def _engine_name(upstream: str) -> str:
    url = urlsplit(upstream)
    return url.netloc.rpartition("@")[2] + url.path.removesuffix("/v1")


def _parse_key(entry: str) -> dict[str, Any]:
    parts = entry.strip().split(":")
    if not 2 <= len(parts) <= 4 or parts[3:] not in ([], ["admin"]):
        raise ValueError("each entry must be key:tenant[:owner[:admin]]")
    return dict(zip(("key", "tenant", "owner"), parts, strict=False), admin=len(parts) == 4)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Merges the three sources. Flags that are None were not given."""
    try:
        values = _read_config(config) if config else {}
        values |= EnvSettingsSource(Settings)()
        values = _read_secrets(values.get("secrets_dir")) | values
        return Settings(**values | {name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        # Pydantic's own text repeats the input, which may be a key.
        problems = [
            (f"{'.'.join(map(str, each['loc']))}: " if each["loc"] else "")
            + ("no such setting" if each["type"] == "extra_forbidden" else each["msg"])
            for each in error.errors()
        ]
        raise StartupError("Invalid settings. " + "; ".join(problems).replace("Value error, ", "")) from None
    except ValueError as error:
        raise StartupError(f"Invalid settings. {error}: it must be JSON") from None


def _read_secrets(folder: object) -> dict[str, str]:
    """Each file is named after the setting that it holds."""
    files = [Path(str(folder), name) for name in _SECRETS] if folder else []
    try:
        return {each.name: each.read_text(encoding="utf-8").strip() for each in files if each.exists()}
    except (OSError, ValueError) as error:
        raise StartupError(f"Cannot read the secrets in {folder}: {error}") from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StartupError(f"Cannot read the config file {path}: {error}") from None
    return {"http_port" if key == "port" else key.replace("-", "_"): value for key, value in table.items()}
