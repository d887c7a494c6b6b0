"""What each Ray Train worker runs."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
from ray.train import Checkpoint
from ray.util.queue import Queue

from wat_pipeline.settings import Settings
from wat_training.cluster.progress import Progress
from wat_training.cluster.storage import RESULT, STEP
from wat_training.learning import team
from wat_training.recipes import Recipe


def work(recipe: Recipe, settings: Settings, data: Path, queue: Queue) -> None:
    # Ray's controller and the driver import this module too, and have no use for transformers.
    from wat_training.learning.course import Course
    from wat_training.learning.export import export

    def tell(*progress: Any) -> None:
        if team.rank() == 0:
            queue.put(Progress(*progress))

    checkpoint = ray.train.get_checkpoint()
    if checkpoint and checkpoint.path.endswith(RESULT):
        return
    course = Course(recipe, settings.model_copy(update={"device": str(ray.train.torch.get_device())}), data, tell)
    trainer = course.trainer
    if checkpoint:
        with checkpoint.as_directory() as folder:
            trainer.restore(Path(folder))
    else:
        tell("Validating", 0, 1)
        trainer.before = trainer.validate(course.validation)
    while trainer.done < trainer.steps:
        losses = trainer.step()
        tell("Training", trainer.done, trainer.steps, losses)
        if trainer.done % recipe.checkpoint_steps == 0:
            _store(f"{STEP}{trainer.done}", trainer.save)
    tell("Validating", 0, 1)
    _store(RESULT, partial(export, course))


def _store(name: str, write: Callable[[Path], None]) -> None:
    """Ray merges what the workers write, and counts the checkpoint only once all of it is stored."""
    with tempfile.TemporaryDirectory(prefix="wat-") as folder:
        write(Path(folder))
        ray.train.report({}, Checkpoint.from_directory(folder), checkpoint_dir_name=name)
