"""Runs `wat serve` in a child process that starts quickly, because its parent has done the imports."""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wat_pipeline.errors import WatError
from wat_services.client import Client
from wat_services.local_server import ADDRESS, recall, server_folder

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "wat_services.cli.main",
        "wat_services.local.serve",
        "transformers.models.smolvlm.modeling_smolvlm",
        "transformers.models.smolvlm.processing_smolvlm",
    ]
)


@dataclass(frozen=True)
class Server:
    process: multiprocessing.process.BaseProcess
    client: Client
    address: str
    log: Path

    def stop(self) -> None:
        """Cleanly."""
        self.process.terminate()
        self.process.join()


@contextmanager
def running_server(
    data_dir: Path, arguments: Sequence[str] = (), settings: Mapping[str, object] | None = None
) -> Iterator[Server]:
    """On a free port of loopback. It is killed without warning at the end."""
    data_dir.mkdir(exist_ok=True)
    server_folder(data_dir).delete(ADDRESS)
    command, log = ["serve", "--data-dir", str(data_dir), "--listen", "127.0.0.1:0", *arguments], data_dir / "log"
    environment = {**os.environ, **{f"WAT_{name.upper()}": str(value) for name, value in (settings or {}).items()}}
    process = _PROCESSES.Process(target=_run, args=(command, environment, log), daemon=True)
    process.start()
    try:
        while not (address := recall(data_dir, ADDRESS)):
            if not process.is_alive():
                raise WatError(f"The server did not start: {log.read_text()[-2000:].strip()}")
            time.sleep(0.02)
        with Client(address, data_dir=data_dir, tls_ca=environment.get("WAT_TLS_CA")) as client:
            yield Server(process, client, address, log)
    finally:
        process.kill()
        process.join()


def _run(command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
    from wat_services.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["wat", *command]
    main()
