"""Writes the result of a course: the weights that trained, what they suit, and how they scored."""

import hashlib
import statistics
from collections import Counter
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor
from torch.distributed.tensor import DTensor

from wat_pipeline.models.trained import FUSION_WEIGHTS, MANIFEST, VLM_WEIGHTS, Manifest
from wat_pipeline.profiles import profile_for
from wat_training.learning import team
from wat_training.learning.course import Course
from wat_training.learning.validation import Scores, verdict
from wat_training.outcome import OUTCOME, Measures, Omission, Outcome
from wat_training.report import Share


def export(course: Course, folder: Path) -> None:
    """Every worker must take part, and only the first writes."""
    outcome = _outcome(course, course.trainer.validate(course.validation))
    files = _weights(course)
    if team.rank() > 0:
        return
    digest = hashlib.sha256()
    for name, tensors in files.items():
        save_file(tensors, folder / name)
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    settings, descriptor = course.settings, profile_for(course.settings).descriptor
    manifest = Manifest(
        id=digest.hexdigest()[:12],
        trains=course.recipe.trains,
        profile=settings.profile,
        model=course.models.vlm_name if course.uses_vlm else None,
        descriptor=descriptor,
        descriptor_model=settings.descriptor_model if descriptor == "siglip" else None,
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), "utf-8")
    (folder / OUTCOME).write_text(outcome.model_dump_json(indent=2, exclude={"folder"}), "utf-8")
    (folder / "README.md").write_text(outcome.model_card(manifest), "utf-8")


def _weights(course: Course) -> dict[str, dict[str, Tensor]]:
    files: dict[str, dict[str, Tensor]] = {}
    for path, weight in course.trainer.weights.items():
        whole = (weight.full_tensor() if isinstance(weight, DTensor) else weight).detach()
        part, _, name = path.replace(".default.", ".").partition(".")  # "default" is peft's name for the adapter.
        if part == "vlm" and course.recipe.trains == "full":
            whole = whole.to(course.models.hardware.dtype)
        if team.rank() == 0:
            files.setdefault(VLM_WEIGHTS if part == "vlm" else FUSION_WEIGHTS, {})[name] = whole.cpu()
    return files


def _outcome(course: Course, after: Scores) -> Outcome:
    before = course.trainer.before
    return Outcome(
        verdict=verdict(before, after),
        before=_measures(before),
        after=_measures(after),
        steps=course.trainer.done,
        training_examples=len(course.training),
        validation_examples=len(course.validation),
        labelled_by=Counter(lesson.example.labelled_by or "unstated" for lesson in course.training),
        skipped=[Omission(**vars(skipped), examples=count) for skipped, count in Counter(course.skipped).items()],
        recipe=course.recipe.method,
    )


def _measures(scores: Scores) -> Measures:
    losses = scores.answer_losses
    return Measures(found=Share.of(scores.found), answer_loss=statistics.fmean(losses) if losses else None)
