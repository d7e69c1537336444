import os
import signal
from contextlib import contextmanager


@contextmanager
def frozen(agent, service):
    os.kill(pid := agent.stack.service_pid(service), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
