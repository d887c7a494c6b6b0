"""How the command line finds the server on this machine: two files in the data folder."""

import ipaddress
from pathlib import Path

from wat_pipeline.errors import StorageError
from wat_pipeline.storage.folder import Folder

ADDRESS, TOKEN = "address", "token"


def server_folder(data_dir: Path) -> Folder:
    return Folder(data_dir / "server")


def recall(data_dir: Path, name: str) -> str | None:
    try:
        return server_folder(data_dir).read(name).decode().strip()
    except StorageError:
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
