"""`agentmem-kv bench`."""

import typer

from agentmem_bench.assets.cli import app as assets
from agentmem_bench.commands import answers, runs, speed, suite

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    help="Measure the gateway on public data. See bench/README.md.",
)
for group in (runs, answers, speed, suite):
    app.add_typer(group.app)
app.add_typer(assets, name="assets")
