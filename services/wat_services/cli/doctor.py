"""`wat doctor`: what WAT would use on this machine, and what stands in its way."""

import platform
import shutil
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wat_pipeline.errors import InputError, StorageError, WatError
from wat_pipeline.times import format_time
from wat_services.cli import options as flag
from wat_services.cli.output import print_json, printable

if TYPE_CHECKING:
    from wat_pipeline.settings import Settings

_LISTED_PROBLEMS = 10


def doctor(
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", help="A file or folder to read through.")] = None,
    json: flag.Json = False,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Check the hardware, the models, the data folder and, if given, a file."""
    from wat_pipeline.models.hardware import Hardware
    from wat_pipeline.settings import load_settings

    settings = load_settings(config, model=model, api_url=api_url, device=device, data_dir=data_dir)

    def hardware() -> Hardware:
        return Hardware.choose(settings.device, settings.dtype)

    checks: dict[str, Callable[[], object]] = {
        "versions": _versions,
        "hardware": hardware,
        "data folder": lambda: _data_folder(settings.data_dir),
        "descriptors": lambda: _model(settings.descriptor_model),
        "answers": lambda: _server(settings) if settings.api_url else _model(settings.model or hardware().default_vlm),
    }
    if target is not None:
        checks["target"] = lambda: _footage(target)

    results = []
    for name, check in checks.items():
        try:
            ok, detail = True, str(check())
        except WatError as error:
            ok, detail = False, str(error)
        results.append({"name": name, "ok": ok, "detail": detail})
        if not json:
            print(f"{'ok' if ok else 'FAIL':5}{name:13}{printable(detail)}", flush=True)
    healthy = all(result["ok"] for result in results)
    if json:
        print_json({"ok": healthy, "checks": results})
    raise typer.Exit(0 if healthy else 1)


def _versions() -> str:
    packages = (f"{name} {version(name)}" for name in ("wat-video", "torch", "transformers", "av"))
    return ", ".join([*packages, f"Python {platform.python_version()}"])


def _data_folder(path: Path) -> str:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(4096))
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}.") from error
    return f"{path}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free"


def _model(name: str) -> str:
    from wat_pipeline.models.hub import download_bytes

    size = download_bytes(name)
    return f"{name}, " + (f"{size / 1e9:.1f} GB to download at first use" if size else "on this machine")


def _server(settings: "Settings") -> str:
    from wat_pipeline.thinking.remote import RemoteReader

    reader = RemoteReader(settings)
    reader.served_models()
    return f"{reader.model}, on {reader.address}"


def _footage(target: str) -> str:
    from wat_pipeline.sources.files import open_source
    from wat_pipeline.sources.pictures import Unreadable

    problems, readable, end = [], 0, 0.0
    for sample in open_source(target).samples():
        if isinstance(sample, Unreadable):
            problems.append(sample.reason)
        else:
            readable, end = readable + 1, sample.time
    summary = f"{readable} frame(s) to watch, up to {format_time(end)}"
    if problems or not readable:
        raise InputError(f"{summary}, and {len(problems)} unreadable. " + " ".join(problems[:_LISTED_PROBLEMS]))
    return summary
