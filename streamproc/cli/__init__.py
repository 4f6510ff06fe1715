"""The command line. Nothing heavy is imported until a command runs."""

import atexit
import gc


def main() -> None:
    atexit.register(gc.freeze)  # or Python would search all of Numba for cycles as it exits
    try:
        from streamproc.cli.commands import run_command
        from streamproc.cli.memory import trim_regularly
    except KeyboardInterrupt:  # from here on, a handler takes it
        return
    trim_regularly()
    run_command()
