"""Finds a model's files: in a folder, in the local cache, or on the Hugging Face Hub."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from transformers.utils import logging

from wat_pipeline.errors import ModelError, WatError
from wat_pipeline.models.hardware import Hardware

_FILES = ["*.json", "*.jinja", "*.safetensors", "*.txt"]  # No pickles, no code and no other exports.


@contextmanager
def model_files(name: str) -> Iterator[Path]:
    """Yield the model's folder. A failure to fetch or load it becomes one line that names it."""
    with _downloading(name):
        folder = _find_locally(name) or Path(snapshot_download(name, allow_patterns=_FILES))
    with _failing_as(f"The model {name} cannot be loaded"):
        # The library's warnings and bars here concern its own defaults, and the tower that we left out.
        verbosity, bars = logging.get_verbosity(), logging.set_tqdm_hook(_hidden_bar)
        logging.set_verbosity_error()
        try:
            yield folder
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(bars)


def download_bytes(name: str) -> int:
    """How much of the model is still to be fetched."""
    if _find_locally(name):
        return 0
    with _downloading(name):
        files = snapshot_download(name, allow_patterns=_FILES, dry_run=True)
    return sum(file.file_size or 0 for file in files if file.will_download)


def load_weights(kind: Any, folder: Path, hardware: Hardware) -> Any:
    model, report = kind.from_pretrained(folder, dtype=hardware.dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}")
    return model.to(hardware.device)


def _find_locally(name: str) -> Path | None:
    """The model's folder, if all of it is on this machine."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
    except (LocalEntryNotFoundError, HFValidationError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def _hidden_bar(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


def _downloading(name: str) -> AbstractContextManager[None]:
    return _failing_as(f"The model {name} cannot be downloaded (check its name, the network and free space)")


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except WatError:
        raise
    except Exception as error:  # The hub's client and the loaders share no exception type.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ModelError(f"{message}: {cause or type(error).__name__}.") from error
