"""Runs WAT's command line, and the other programs that tests need."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wat_services.cli.main import app
from wat_services.sandbox.programs import MissingProgramError, find_program, is_listening

PROJECT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("WAT_TEST_DATA", PROJECT.parent / "shared")).resolve()
WAT = Path(sys.executable).with_name("wat")
PATH = os.pathsep.join([str(PROJECT / ".tools/bin"), os.environ["PATH"]])


def installed(find, *arguments):
    """Outside CI, a test whose program is missing is skipped."""
    try:
        return find(*arguments)
    except MissingProgramError as error:
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def program(name, *remedy):
    return installed(find_program, name, *remedy)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return result


@contextmanager
def listening(command, port, **options):
    """Run a server, from when it accepts connections. It is killed without warning at the end."""

    def accepts():
        assert server.poll() is None
        return is_listening(port)

    with subprocess.Popen(command, **options) as server:
        try:
            eventually(accepts, 600)
            yield server
        finally:
            server.kill()


def wat(*arguments, exit_code=0, typed=None):
    """In this process, which saves importing torch."""
    result = CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def refusal(*arguments, **options):
    """In a process of its own: the one line that it fails with."""
    result = subprocess.run([WAT, *arguments], capture_output=True, text=True, **options)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line
