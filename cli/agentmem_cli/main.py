"""The command line."""

import importlib.util
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from agentmem_cli import (
    access_commands,
    asset_commands,
    container,
    embedded,
    engine_commands,
    memory_commands,
    saving_commands,
)
from agentmem_cli.options import (
    AllTools,
    Config,
    ContextBudget,
    DataDir,
    GrpcPort,
    Host,
    Key,
    KvEvents,
    Port,
    Profile,
    RepositoryScope,
    Share,
    Tokenizer,
    Upstream,
    Url,
    remote_of,
    setting,
    settings_of,
)
from agentmem_cli.services import Service, run_service
from agentmem_hooks import places
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import load_settings

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(asset_commands.app, name="assets")
app.add_typer(engine_commands.app, name="engines")
app.add_typer(access_commands.app, name="keys")
app.command()(access_commands.usage)
app.command()(saving_commands.estimate)
app.command()(saving_commands.report)
app.add_typer(memory_commands.app, name="memories")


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
    embedded.serve(settings_of(context))


@app.command()
def service(
    context: typer.Context,
    name: Annotated[Service, typer.Argument(help="The service to run.")],
    listen: Annotated[
        str | None,
        setting("listen", "Where a back-end service listens.", "HOST:PORT", "its own address setting"),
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
    run_service(name, settings_of(context))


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
    from agentmem_cli.top import run_top

    run_top(remote_of(url, key, config, as_admin=True), window_s, once=once)


@app.command()
def doctor(
    context: typer.Context,
    upstream: Upstream = None,
    kv_events: KvEvents = None,
    model: Annotated[
        str | None, typer.Option(help="The model to try.", show_default="the engine's first")
    ] = None,
    mend: Annotated[bool, typer.Option("--mend", help="Mend stuck actions and orphaned data.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Check the engine with five short requests, clients' prefixes, and the store for what is stuck."""
    from agentmem_cli.doctor import run_doctor
    from agentmem_cli.remote import Remote

    settings = settings_of(context)
    if not run_doctor(settings, Remote(url, key, settings), model, mend=mend):
        raise typer.Exit(1)


@app.command()
def mcp(
    url: Url = None,
    key: Key = "",
    scope: Annotated[
        str,
        typer.Option(
            envvar="AGENTMEM_SCOPE",
            metavar="NAME",
            help="The scope that the tools use unless told another.",
            show_default="default",
        ),
    ] = "",
    repository: Annotated[
        bool,
        typer.Option("--repository", help="Without --scope, use this folder's repository's, as hooks do."),
    ] = False,
    all_tools: AllTools = False,
    config: Config = None,
) -> None:
    """Serve a running gateway's memory tools over MCP, on standard input and output."""
    from agentmem_cli.mcp_bridge import run_bridge

    scope = scope or (places.repository_scope(".") if repository else "")
    run_bridge(remote_of(url, key, config), scope, "all" if all_tools else "core")


@app.command()
def hook(
    url: Url = None, key: Key = "", scope: RepositoryScope = "", share: Share = False, config: Config = None
) -> None:
    """Serve one hook event of Claude Code or Codex, read from standard input. It always exits with 0."""
    from agentmem_hooks.running import run_hook

    run_hook(sys.argv[sys.argv.index("hook") + 1 :])


class Client(StrEnum):
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    OPENCODE = "opencode"


@app.command()
def connect(
    client: Annotated[Client, typer.Argument(help="The client to set up.")],
    url: Url = None,
    scope: RepositoryScope = "",
    all_tools: AllTools = False,
    share: Annotated[
        bool | None,
        typer.Option(
            "--share/--no-share", help="Share your turns in this repository.", show_default="as before"
        ),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take out what this command added.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask at a terminal.")] = False,
) -> None:
    """Give a client the team's memory through its hooks and MCP, whichever model it uses."""
    from agentmem_hooks import clients, connecting

    remote_of(url, "", None)  # It checks the URL.
    commands = None if undo else clients.Commands(connecting.own_program(), url, scope, all_tools)
    connecting.connect(client, commands, share, dry_run=dry_run, asks=sys.stdin.isatty() and not yes)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str], typer.Argument(help="claude, codex, opencode or mini, with its arguments.")
    ],
    url: Url = None,
    key: Key = "",
    model: Annotated[str, typer.Option(help="The model to use.", show_default="the engine's first")] = "",
    scope: Annotated[
        str,
        typer.Option(
            envvar="AGENTMEM_SCOPE", metavar="NAME", help="Capture and inject this scope's memories."
        ),
    ] = "",
    share: Share = False,
    config: Config = None,
) -> None:
    """Start a known agent, pointed at a running gateway: agentmem-kv run -- claude"""
    from agentmem_cli.agents import run_agent

    run_agent(remote_of(url, key, config), command, model, scope, share=share)


@app.command()
def export(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(dir_okay=False, help="Where to write it, or - for standard output.")
    ],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Copy the whole store into one file, as a backup or to move it. The gateway may be running."""
    from agentmem_cli.store_commands import run_export

    run_export(settings_of(context), file)


@app.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="An export, or - for standard input.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Add an export to the store. If that fails, nothing has changed."""
    from agentmem_cli.store_commands import run_import

    run_import(settings_of(context), file)


@app.command()
def verify(context: typer.Context, data_dir: DataDir = None, config: Config = None) -> None:
    """Check everything in the store against its hash. The gateway may be running."""
    from agentmem_cli.store_commands import run_verify

    run_verify(settings_of(context))


@app.command()
def health(
    name: Annotated[Service, typer.Argument(help="The service to ask.")], config: Config = None
) -> None:
    """Exit with 0 if the service on this machine is serving."""
    container.check_health(name, load_settings(config))


@app.command()
def secrets(folder: Annotated[Path, typer.Argument(file_okay=False, help="The future secrets_dir.")]) -> None:
    """Generate the services' internal secrets into a folder, unless they are there."""
    container.make_secrets(folder)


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


@app.command(
    add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def bench(context: typer.Context) -> None:
    """Measure the gateway on public data."""
    if not importlib.util.find_spec("agentmem_bench"):
        raise AgentMemError("This installation has no benchmarks. Run them from a clone of the project")
    importlib.import_module("agentmem_bench.cli").app(context.args, prog_name="agentmem-kv bench")


def main() -> None:
    try:
        app(prog_name="agentmem-kv")
    except AgentMemError as error:
        sys.exit(f"Error: {error}")
