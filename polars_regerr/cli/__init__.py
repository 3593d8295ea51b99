"""The `regerr` command."""

import io
import os
import sys
from collections.abc import Sequence

import polars as pl

from polars_regerr.cli.commands import run
from polars_regerr.cli.parser import MISTAKE, build_parser, flags_of
from polars_regerr.guard import guard_message
from polars_regerr.io.errors import first_line
from polars_regerr.render.tables import printable
from polars_regerr.spelling import FLAGS


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe on Windows would otherwise get the local code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        with FLAGS.set(flags_of(arguments)):
            return run(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left; keep Python from flushing into the closed pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Exception, pl.exceptions.PanicException) as error:
        message = guard_message(error) or first_line(error)
        print(f"regerr: error: {printable(message)}", file=sys.stderr)
        return MISTAKE
