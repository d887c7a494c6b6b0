"""Everything that one worker needs before its first step: the models, the lessons and a student."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from wat_pipeline.errors import InputError
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings
from wat_training.examples import Split, read_examples, split_file
from wat_training.learning import team
from wat_training.learning.lessons import Lesson, Skipped, Viewer, by_video
from wat_training.learning.student import Student
from wat_training.learning.tower_cache import TowerCache
from wat_training.learning.trainer import Trainer
from wat_training.recipes import Recipe

OnProgress = Callable[[str, int, int], None]
"""Gets what is being done, how much of it is done, and how much there is."""


class Course:
    def __init__(
        self, recipe: Recipe, settings: Settings, data: Path, on_progress: OnProgress = lambda *progress: None
    ) -> None:
        self.recipe = recipe
        self.settings = settings = recipe.applied_to(settings)
        self.models = Models(settings)
        self.uses_vlm = recipe.trains_vlm or profile_for(settings).descriptor == "vlm"
        self.skipped: list[Skipped] = []

        cache = recipe.cache or data / "cache"
        if self.uses_vlm:
            vlm = self.models.vlm
            vlm.see = TowerCache(cache / f"tower-{self._tower_id()}", vlm.see)
        viewer = Viewer(settings, self.models, cache / "memory", recipe.longest_video_s)
        self.training = self._watch(viewer, data, "train", on_progress)
        self.validation = self._watch(viewer, data, "validation", on_progress)
        self.trainer = Trainer(recipe, Student(recipe, settings, self.models), self.training)

    def _tower_id(self) -> str:
        tower = (self.models.vlm_name, self.models.hardware.dtype, profile_for(self.settings).square_frames)
        return hashlib.sha256(ascii(tower).encode()).hexdigest()[:12]

    def _watch(self, viewer: Viewer, data: Path, split: Split, on_progress: OnProgress) -> list[Lesson]:
        """The workers divide the videos between them, and then each has the lessons of all."""
        path = split_file(data, split)
        videos, own = team.share(by_video(list(read_examples(path)))), []
        for done, examples in enumerate(videos, 1):
            own.append(viewer.lessons(examples))
            on_progress(f"Watching {path.name}", done, len(videos))
        results = [result for video in team.collect(own) for result in video]
        self.skipped += [result for result in results if isinstance(result, Skipped)]
        if not (lessons := [result for result in results if isinstance(result, Lesson)]):
            raise InputError(f"No example in {path} can be used. The last: {self.skipped[-1].reason}")
        if not all(path.exists() for path in {lesson.path for lesson in lessons}):
            raise InputError("A worker cannot see what another has cached. Put the recipe's cache on a shared volume.")
        return lessons
