"""Run a server while at least one process holds a shared lock on a file.

    python -I supervisor.py LOCK_FILE COMMAND...

The kernel releases a process's locks on any exit, including SIGKILL.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import threading

_PR_SET_PDEATHSIG = 1


def supervise_server(lock_file: str, command: list[str]) -> int:
    # Never closed, so that a new client blocks on its shared lock until this server has exited.
    lock_descriptor = os.open(lock_file, os.O_RDWR)
    server = subprocess.Popen(
        command, preexec_fn=_set_parent_death_signal if sys.platform == "linux" else None
    )
    signal.signal(signal.SIGTERM, lambda *_: server.kill())

    def stop_when_unused() -> None:
        fcntl.flock(lock_descriptor, fcntl.LOCK_EX)
        server.kill()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    return server.wait()


def _set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(supervise_server(sys.argv[1], sys.argv[2:]))
