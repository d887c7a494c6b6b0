"""`wat sandbox`."""

import signal
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from wat_services.cli.extras import needing


def sandbox(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Keeps the data between runs.")]) -> None:
    """Run Apache Kafka, MinIO and Ray on loopback, to try the fleet on. It needs `make tools`."""
    from wat_pipeline.storage.folder import Folder
    from wat_services.sandbox import parts

    with needing("fleet"):
        import tomli_w

    home, stopping, settings = Folder(folder.absolute()), threading.Event(), dict[str, str]()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    with home.locked(wait=False), tempfile.TemporaryDirectory(prefix="wat-") as ray_folder, ExitStack() as stack:
        for program, its_settings in (
            parts.broker(home.path / "kafka"),
            parts.object_store(home.path / "minio"),
            parts.ray_head(Path(ray_folder)),
        ):
            stack.enter_context(program)
            settings |= its_settings
        home.create("wat.toml", tomli_w.dumps(settings).encode())
        print(f"Kafka is at {settings['kafka']}, MinIO at {settings['s3_url']} and Ray at {settings['ray_address']}.")
        print(f"In another terminal: wat serve --fleet --config {folder / 'wat.toml'}")
        print("Stop that first, and then this with Ctrl-C.", flush=True)
        stopping.wait()
        print("Stopping.", flush=True)
