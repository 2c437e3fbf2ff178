"""The `nearkin` program: one module a command, each with a function called `command`.

A command imports what is heavy inside that function, so that `--help` answers at once. It reports
bad input by raising, and `main` turns the error into one line.
"""

import errno
import functools
import gc
import os
import stat
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from nearkin.cli import terminal
from nearkin.messages import NearkinWarning, naming_flags

_COMMANDS = ("predict", "fill", "evaluate", "audit", "explain", "fit", "uql")
_BAD_INPUT = (ValueError, TypeError, OSError, ImportError)
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nearkin {version('nearkin')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Label the rows of a table, or the nodes of a graph, from their nearest neighbours."""


def _run(arguments: list[str]) -> None:
    app = typer.Typer(
        callback=_program,
        add_completion=False,
        rich_markup_mode=None,  # importing Rich would take longer than all the rest of --help
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        app.command(name)(import_module(f"nearkin.cli.{name}").command)
    program = typer.main.get_command(app)
    with program.make_context("nearkin", arguments or ["--help"]) as context:
        program.invoke(context)
    sys.stdout.flush()  # here, a full disk or a closed pipe can still be reported


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: give fewer rows or columns, or a smaller k"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, _BAD_INPUT):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (NEARKIN_DEBUG=1 shows the traceback)"


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports one as an invalid argument, with no file's name."""
    if sys.platform == "win32" and type(error) is OSError and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        with warnings.catch_warnings(), naming_flags():
            say_once = functools.cache(terminal.say)
            warnings.simplefilter("always", NearkinWarning)
            warnings.showwarning = lambda message, *_, **__: say_once(f"note: {message}")
            _run(list(sys.argv[1:] if arguments is None else arguments))
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if hasattr(error, "format_message"):  # Typer's errors had no public base class in 0.27
            terminal.say(f"error: {error.format_message()} (see --help)")
            return getattr(error, "exit_code", 2)
        if _is_closed_pipe(error):
            # Python flushes standard output again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        if os.environ.get("NEARKIN_DEBUG"):
            raise
        terminal.say(f"error: {_cause(error)}")
        return 1
    return 0


def run() -> int:
    """`main` for a process of its own, where Python's search for cycles is nearly all waste."""
    gc.set_threshold(200_000)  # imports make far more objects than a command ever frees
    try:
        return main()
    finally:
        gc.freeze()  # or exiting would go through them all again
