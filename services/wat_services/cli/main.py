"""The entry point: gathers the commands, and turns every expected failure into one line."""

import io
import os
import signal
import sys

import typer
from setproctitle import setproctitle

from wat_pipeline.errors import WatError
from wat_pipeline.sources.addresses import is_url, shown
from wat_services.cli import (
    bench,
    doctor,
    evaluation,
    evidence,
    publish,
    questions,
    sandbox,
    serve,
    streams,
    tokens,
    training,
)
from wat_services.cli.options import TIME_HELP
from wat_services.cli.output import printable

app = typer.Typer(
    help="Ask any camera anything, and get an answer with the frames that prove it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(epilog=TIME_HELP)(questions.ask)
app.command(epilog=TIME_HELP)(questions.search)
app.command()(serve.serve)
app.command(epilog=TIME_HELP)(publish.publish)
app.command(epilog=TIME_HELP)(evidence.export)
app.command()(doctor.doctor)
app.command()(sandbox.sandbox)
streams.app.add_typer(evidence.app)
app.add_typer(streams.app, name="streams")
app.add_typer(tokens.app, name="token")
app.add_typer(training.app)
app.add_typer(evaluation.app)
app.add_typer(bench.app, name="bench")


def main() -> None:
    if any(map(is_url, sys.argv)):  # Any user of the machine can list its processes.
        setproctitle(" ".join(["wat", *map(shown, sys.argv[1:])]))
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An answer must not be lost to the locale.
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
