"""`wat train`: one run of a recipe, as a Ray Train job."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ray
import structlog
from ray.train import ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from wat_pipeline.errors import InputError, ModelError, WatError
from wat_pipeline.settings import Settings
from wat_training.cluster.progress import log_validation, showing_progress
from wat_training.cluster.rendezvous import torch_config
from wat_training.cluster.storage import RESULT, RunStorage
from wat_training.cluster.worker import work
from wat_training.examples import SPLITS, read_examples, split_file
from wat_training.outcome import Outcome
from wat_training.recipes import Recipe

_METHOD_SETTINGS = {"profile", "model", "descriptor", "descriptor_model", "dtype", "evidence_frames"}
_MEMORY_SETTINGS = {"capacity", "eviction", "disk_budget", "ignore"}


class Job:
    """Making one checks all that can be checked without a cluster."""

    def __init__(self, recipe: Recipe, settings: Settings, data: Path, out: Path) -> None:
        self._recipe, self._settings = recipe, recipe.applied_to(settings)
        self._data, self._out = data.expanduser().resolve(), out.expanduser().resolve()
        self._storage = RunStorage(settings, self._out)
        chosen = self._settings.model_dump(mode="json", include=_METHOD_SETTINGS | _MEMORY_SETTINGS)
        self._identity = {**recipe.method, **chosen, "training set": self._check_data()}

    def run(self, *, resume: bool) -> Outcome:
        self._storage.claim(self._identity, resume=resume)
        if self._storage.has(RESULT):
            structlog.get_logger().warning("this run had already finished; name a new folder to train again")
        logs = self._out / "logs"
        try:
            with showing_progress(logs) as queue:
                self._fit(partial(work, self._recipe, _without_secrets(self._settings), self._data, queue))
        except WatError:
            self._storage.release_if_unused()
            raise
        self._storage.download(RESULT)
        outcome = Outcome.read(self._out / RESULT)
        log_validation(logs, outcome)
        self._storage.upload(logs.name)
        return outcome

    def _check_data(self) -> str:
        """Returns a digest of the examples, however their files were saved."""
        digest, sources = hashlib.sha256(), {split: set[str]() for split in SPLITS}
        for split in SPLITS:
            path, count, with_evidence = split_file(self._data, split), 0, 0
            for example in read_examples(path):
                digest.update(ascii((split, example)).encode())
                sources[split] |= {example.video, example.source or example.video}
                count, with_evidence = count + 1, with_evidence + bool(example.evidence)
            if not count:
                raise InputError(f"{path} has no examples.")
            if split == "validation" and not (with_evidence or self._recipe.trains_vlm):
                raise InputError(f"No example in {path} has evidence, so nothing could show that retrieval improved.")
        if shared := sources["train"] & sources["validation"]:
            raise InputError(f"{min(shared)} is in both splits, so validation would prove nothing. Keep it in one.")
        return digest.hexdigest()

    def _fit(self, loop: Callable[[], None]) -> None:
        """Ray's own retries would also repeat a mistake in the input, which no restart can mend."""
        scaling, run = self._scaling(), self._storage.run_config
        for _ in range(self._recipe.restarts + 1):
            try:
                TorchTrainer(loop, torch_config=torch_config(), scaling_config=scaling, run_config=run).fit()
                return
            except TrainingFailedError as error:
                causes = list(getattr(error, "worker_failures", {}).values()) or [error]
                if mistake := next((cause for cause in causes if isinstance(cause, WatError)), None):
                    raise mistake from None
                cause = " ".join(str(causes[0]).split())[:300].rstrip(".")
                structlog.get_logger().warning("a training worker failed", cause=cause)
        raise ModelError(f"Training stopped after {self._recipe.restarts} restarts: {cause}. Try again with --resume.")

    def _scaling(self) -> ScalingConfig:
        workers, device, has = self._recipe.workers, self._settings.device, ray.cluster_resources()
        use_gpu = device.startswith("cuda") if device else "GPU" in has
        cpus: float = self._settings.model_cpus or 1
        if self._settings.ray_address is None:  # Such a cluster cannot grow, and is there for this run.
            if use_gpu and has.get("GPU", 0) < workers:
                raise InputError(f"The recipe has {workers} workers, but this machine has {has.get('GPU', 0):g} GPUs.")
            cpus = has["CPU"] // workers or 1 / (workers + 1)
        return ScalingConfig(
            num_workers=workers, use_gpu=use_gpu, resources_per_worker={"CPU": cpus, "GPU": int(use_gpu)}
        )


def train(recipe: Recipe, settings: Settings, data: Path, out: Path, *, resume: bool = False) -> Outcome:
    """Train on the set in `data`, inside a running Ray cluster. The outcome's folder is `out`/result."""
    return Job(recipe, settings, data, out).run(resume=resume)


def _without_secrets(settings: Settings) -> Settings:
    """Ray copies a job's arguments to every node, and the workers need no key."""
    return settings.model_copy(update={name: None for name, field in Settings.model_fields.items() if not field.repr})
