"""The entry point: gathers the commands, and turns every expected failure into one line."""

import os
import signal
import sys

import typer

from wat_pipeline.errors import WatError
from wat_services.cli import bench, doctor, questions
from wat_services.cli.output import printable

app = typer.Typer(
    help="Ask any camera anything, and get an answer with the frames that prove it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(questions.ask)
app.command()(questions.search)
app.command()(doctor.doctor)
app.add_typer(bench.app, name="bench")


def main() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    try:
        app(prog_name="wat")
    except WatError as error:
        sys.exit(f"wat: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"wat: {printable(str(error.filename or 'Output'))} cannot be written: {error.strerror}.")


def _interrupt(number: int, frame: object) -> None:
    # Stored memory is whole at every instant, so there is nothing to wait for, least of all a download.
    os.write(2, b"\nwat: Interrupted.\n" if sys.stderr.isatty() else b"wat: Interrupted.\n")
    os._exit(128 + number)
