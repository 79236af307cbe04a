"""The `edgehash` command. Results go to stdout; progress and errors to stderr."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from device_sim.errors import BudgetError, InputError
from edgehash import progress
from edgehash.reports.text import printable

BROKEN_BUDGET, BAD_INPUT, INTERRUPTED = 1, 2, 130
DEFAULT_K = 10


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Imports make no garbage, and looking for it among them, then and at exit, slows a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(arguments: list[str]) -> None:
    # Scripts call this form in loops, and importing typer takes longer than the search does.
    match [argument for argument in arguments if argument != "--json"]:
        case ["search", bundle, queries, *k] if "-" not in (bundle[:1], queries[:1]) and (
            not k or (len(k) == 2 and k[0] == "-k" and k[1].isdecimal())
        ):
            with _without_collecting():
                from edgehash.cli.searching import print_search

            print_search(bundle, queries, k=int(k[1]) if k else DEFAULT_K, as_json="--json" in arguments)
        case _:
            from edgehash.cli.commands import app

            app(arguments, prog_name="edgehash")


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it, too, leaves nothing half-written
    try:
        with progress.shown():
            _run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (InputError, BudgetError, OSError, MemoryError) as error:
        cause = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else str(error)
        )
        print(f"edgehash: {printable(cause or 'out of memory', keep=chr(10))}", file=sys.stderr)
        sys.exit(BROKEN_BUDGET if isinstance(error, BudgetError) else BAD_INPUT)
