"""The command line."""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from agentmem_bench.cli import app as bench
from agentmem_cli import embedded
from agentmem_cli.services import Service, run_service
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import Settings, load_settings

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(bench, name="bench")


def _setting(name: str, text: str, metavar: str, default: str = "") -> Any:
    """A flag whose default lives in the settings, so that variables and the config file apply."""
    shown = default or str(Settings.model_fields[name].default)
    return typer.Option(
        help=f"{text} Variable: AGENTMEM_{name.upper()}.", metavar=metavar, show_default=shown
    )


Config = Annotated[
    Path | None, typer.Option(envvar="AGENTMEM_CONFIG", metavar="FILE", help="A TOML file of settings.")
]
Upstream = Annotated[str | None, _setting("upstream", "The engine's base URL, ending in /v1.", "URL")]
Host = Annotated[str | None, _setting("host", "The address that the gateway listens on.", "ADDRESS")]
Port = Annotated[int | None, _setting("http_port", "The gateway's HTTP port.", "PORT")]
GrpcPort = Annotated[int | None, _setting("grpc_port", "The gateway's gRPC port.", "PORT")]
DataDir = Annotated[
    Path | None, _setting("data_dir", "Where originals are kept.", "FOLDER", "~/.local/share/agentmem-kv")
]
Profile = Annotated[str | None, _setting("profile", "How evidence is chosen.", "auto|fast|thorough")]
Tokenizer = Annotated[
    str | None,
    _setting(
        "tokenizer", "A Hugging Face name or a path to count tokens with.", "NAME", "the engine's model"
    ),
]
ContextBudget = Annotated[
    int | None, _setting("context_budget", "The tokens that fit the context.", "TOKENS", "from the engine")
]


KvEvents = Annotated[
    list[str] | None,
    _setting(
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
Key = Annotated[
    str, typer.Option("--key", envvar="AGENTMEM_KEY", metavar="KEY", help="An admin key.", show_default=False)
]


def _settings(context: typer.Context) -> Settings:
    flags = {name: value for name, value in context.params.items() if name in Settings.model_fields}
    config, flags["kv_events"] = context.params["config"], flags["kv_events"] or None
    return load_settings(config and Path(config), http_port=context.params["port"], **flags)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"agentmem-kv {version('agentmem-kv')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """A gateway in front of vLLM that keeps agents' prompts small and their prefix cache hot."""


@app.command()
def serve(
    context: typer.Context,
    upstream: Upstream = None,
    host: Host = None,
    port: Port = None,
    grpc_port: GrpcPort = None,
    data_dir: DataDir = None,
    profile: Profile = None,
    tokenizer: Tokenizer = None,
    context_budget: ContextBudget = None,
    kv_events: KvEvents = None,
    config: Config = None,
) -> None:
    """Run all services on this machine. Then point your agent at http://127.0.0.1:8080/v1."""
    embedded.serve(_settings(context))


@app.command()
def service(
    context: typer.Context,
    name: Annotated[Service, typer.Argument(help="The service to run.")],
    listen: Annotated[
        str | None,
        _setting("listen", "Where a back-end service listens.", "HOST:PORT", "its own address setting"),
    ] = None,
    upstream: Upstream = None,
    host: Host = None,
    port: Port = None,
    grpc_port: GrpcPort = None,
    data_dir: DataDir = None,
    profile: Profile = None,
    tokenizer: Tokenizer = None,
    context_budget: ContextBudget = None,
    kv_events: KvEvents = None,
    config: Config = None,
) -> None:
    """Run one service, as a container does."""
    run_service(name, _settings(context))


@app.command()
def top(
    url: Url = None,
    key: Key = "",
    window_s: Annotated[
        int, typer.Option("--window", min=1, metavar="SECONDS", help="What the figures cover.")
    ] = 60,
    once: Annotated[bool, typer.Option("--once", help="Print the figures once, and exit.")] = False,
    config: Config = None,
) -> None:
    """Show what the engines do with their KV cache, every second."""
    from agentmem_cli.remote import Remote
    from agentmem_cli.top import run_top

    run_top(Remote(url, key, load_settings(config)), window_s, once=once)


@app.command()
def demo(
    file: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A long text file.", show_default="what `pip inspect` prints"
        ),
    ] = None,
    question: Annotated[str | None, typer.Option(help="What to ask about it. Needed with --file.")] = None,
    model: Annotated[
        str | None, typer.Option(help="The model to ask.", show_default="the engine's first, or a small one")
    ] = None,
) -> None:
    """Send one long tool result through the gateway, and show what the model saw and said.

    Uses the engine at AGENTMEM_UPSTREAM if that is set, and otherwise starts a small model.
    """
    from agentmem_cli.demo import run_demo

    if file and not question:
        raise typer.BadParameter("--file needs a --question")
    run_demo(file, question, model)


def main() -> None:
    try:
        app(prog_name="agentmem-kv")
    except AgentMemError as error:
        sys.exit(f"Error: {error}")
