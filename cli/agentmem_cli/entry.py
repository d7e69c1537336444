"""Where the command starts. A hook runs on an agent's every step, so it skips the other imports."""

import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
        from agentmem_hooks.running import run_hook

        run_hook(sys.argv[2:])
        os._exit(0)  # Tearing the interpreter down would take 10 ms.
    else:
        from agentmem_cli.main import main as run_command

        run_command()
