"""A back-end service as a child of `agentmem-kv serve`.

Its settings come as one line on standard input, which keeps keys out of the process list. That
pipe closes when the parent ends, however it ends, and the child then stops too.
"""

import os
import signal
import sys
import threading

from agentmem_cli.services import Service, run_service
from agentmem_kv.errors import StartupError
from agentmem_kv.settings import Settings


def _stop_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    settings = Settings.model_validate_json(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        run_service(Service(sys.argv[1]), settings)
    except StartupError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
