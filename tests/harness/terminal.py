"""Runs a command on a terminal."""

import contextlib
import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence

from .process import COMMAND_SECONDS, Argument


def run_on_terminal(
    command: Sequence[Argument], env: Mapping[str, str]
) -> tuple[int, str]:
    """Returns the exit status and all that the command drew."""
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 100))
    process = subprocess.Popen(
        command, env={**env, "TERM": "xterm"}, stdin=slave, stdout=slave, stderr=slave
    )
    os.close(slave)
    deadline = time.monotonic() + COMMAND_SECONDS
    output = b""
    try:
        # Reading gives EIO once the command has closed the terminal.
        with contextlib.suppress(OSError):
            while time.monotonic() < deadline:
                if select.select([master], [], [], 1)[0]:
                    output += os.read(master, 1 << 16)
        return process.wait(5), output.decode(errors="replace")
    finally:
        process.kill()
        process.wait()
        os.close(master)
