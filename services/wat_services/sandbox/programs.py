"""A server program that can be started, stopped, killed and started again."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from wat_pipeline.errors import WatError

TOOLS = Path(__file__).parents[3] / ".tools"
_START_S, _STOP_S = 180, 10


class MissingProgramError(WatError):
    """A program that the sandbox runs is not installed."""


def find_program(name: str, remedy: str = "Run `make tools`.") -> str:
    if found := shutil.which(name, path=os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"]])):
        return found
    raise MissingProgramError(f"{name} is not installed. {remedy}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Program:
    command: Sequence[str | Path]
    port: int
    log: Path
    """The program runs in its folder."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    _process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        """Returns once it accepts connections."""
        with self.log.open("ab") as log:
            self._process = process = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # So that Ctrl-C does not take it from under those that use it.
            )
        deadline = time.monotonic() + _START_S
        while not is_listening(self.port):
            if process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise WatError(f"{self.log.stem} did not start: {self.log.read_text(errors='replace')[-1000:]}")
            time.sleep(0.1)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_S)
        self.kill()

    def kill(self) -> None:
        """At once, with its process group."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
