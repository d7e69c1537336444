"""The flags that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentmem_kv.settings import Settings, load_settings

if TYPE_CHECKING:
    from agentmem_cli.remote import Remote


def setting(name: str, text: str, metavar: str, default: str = "") -> Any:
    """A flag whose default lives in the settings, so that variables and the config file apply."""
    shown = default or str(Settings.model_fields[name].default)
    return typer.Option(
        help=f"{text} Variable: AGENTMEM_{name.upper()}.", metavar=metavar, show_default=shown
    )


Config = Annotated[
    Path | None, typer.Option(envvar="AGENTMEM_CONFIG", metavar="FILE", help="A TOML file of settings.")
]
Upstream = Annotated[
    list[str] | None,
    setting("upstream", "The engine's base URL, ending in /v1. Repeat it for several.", "URL"),
]
Host = Annotated[str | None, setting("host", "The address that the gateway listens on.", "ADDRESS")]
Port = Annotated[int | None, setting("http_port", "The gateway's HTTP port.", "PORT")]
GrpcPort = Annotated[int | None, setting("grpc_port", "The gateway's gRPC port.", "PORT")]
DataDir = Annotated[
    Path | None, setting("data_dir", "Where originals are kept.", "FOLDER", "~/.local/share/agentmem-kv")
]
Profile = Annotated[str | None, setting("profile", "How evidence is chosen.", "auto|fast|thorough")]
Tokenizer = Annotated[
    str | None,
    setting("tokenizer", "A Hugging Face name or a path to count tokens with.", "NAME", "the engine's model"),
]
ContextBudget = Annotated[
    int | None,
    setting(
        "context_budget", "The size at which a prompt is folded.", "TOKENS", "3/4 of the engine's window"
    ),
]


KvEvents = Annotated[
    list[str] | None,
    setting(
        "kv_events",
        "Where an engine publishes its KV events. Repeat it for several engines.",
        "PUB,REPLAY[,METRICS_URL]",
        "where the engine says",
    ),
]

Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        envvar="AGENTMEM_URL",
        metavar="URL",
        help="A running gateway.",
        show_default="the one on this machine",
    ),
]
Share = Annotated[
    bool,
    typer.Option("--share", help="Let the team read your prompts, final answers and changed files' names."),
]
Key = Annotated[
    str,
    typer.Option(
        "--key", envvar="AGENTMEM_KEY", metavar="KEY", help="A key for the gateway.", show_default=False
    ),
]
Scope = Annotated[str, typer.Option(envvar="AGENTMEM_SCOPE", metavar="NAME", help="The scope.")]
RepositoryScope = Annotated[
    str,
    typer.Option(
        "--scope",
        envvar="AGENTMEM_SCOPE",
        metavar="NAME",
        help="The scope.",
        show_default="each repository's own",
    ),
]
Since = Annotated[str, typer.Option(metavar="TIME", help="The first day, such as 2026-03-01 or 7d.")]
Until = Annotated[str, typer.Option(metavar="TIME", help="The last day.", show_default="today")]
AllTools = Annotated[bool, typer.Option("--all-tools", help="Also offer the MCP tools for teamwork.")]


def settings_of(context: typer.Context) -> Settings:
    # A repeatable flag that was not given is empty.
    flags = {
        name: value for name, value in context.params.items() if name in Settings.model_fields and value != ()
    }
    config = context.params["config"]
    return load_settings(config and Path(config), http_port=context.params.get("port"), **flags)


def remote_of(url: str | None, key: str, config: Path | None, *, as_admin: bool = False) -> "Remote":
    """Imported late, so that `serve` does not load an HTTP client."""
    from agentmem_cli.remote import Remote

    return Remote(url, key, load_settings(config), as_admin=as_admin)
