"""What a run achieved, as figures and as a model card."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wat_pipeline.models.trained import Manifest
from wat_training.report import Report, Row, Share

OUTCOME = "training.json"

Verdict = Literal["better", "worse", "no clear change"]

_VERDICTS: dict[Verdict, str] = {
    "better": "Training helped.",
    "worse": "Training made the model worse on at least one measure. Keep the untrained one.",
    "no clear change": "Training made no clear difference on these examples.",
}


class Measures(BaseModel):
    found: Share
    """Questions whose four best frames show some of their evidence."""
    answer_loss: float | None


class Omission(BaseModel):
    video: str
    reason: str
    examples: int


class Outcome(BaseModel):
    folder: Path | None = None
    """What the setting `trained` takes."""
    verdict: Verdict
    before: Measures
    after: Measures
    steps: int
    training_examples: int
    validation_examples: int
    labelled_by: dict[str, int]
    skipped: list[Omission]
    recipe: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Outcome":
        return cls.model_validate_json((folder / OUTCOME).read_bytes()).model_copy(update={"folder": folder})

    def summary(self) -> str:
        rows: list[Row] = []
        if self.before.found.total:
            rows += [
                {"Measure": "Evidence in the top 4 frames", "Before": self.before.found, "After": self.after.found}
            ]
        if self.before.answer_loss is not None and self.after.answer_loss is not None:
            rows += [
                {"Measure": "Loss on the answer", "Before": self.before.answer_loss, "After": self.after.answer_loss}
            ]
        left_out = sum(omission.examples for omission in self.skipped)
        work = f"It took {self.steps:,} steps over {self.training_examples:,} examples, and left out {left_out:,}."
        title = f"Validation, on {self.validation_examples:,} examples"
        return Report(f"{_VERDICTS[self.verdict]} {work}", {title: rows}).as_markdown()

    def model_card(self, manifest: Manifest) -> str:
        bases = [name for name in (manifest.model, manifest.descriptor_model) if name]
        labels = ", ".join(f"{count:,} {who}" for who, count in self.labelled_by.items())
        return (
            f"---\nlibrary_name: wat-video\nbase_model: {json.dumps(bases)}\n---\n\n"
            f"# WAT weights {manifest.id}\n\n"
            f"For the `{manifest.profile}` profile, on {' and '.join(bases)}. "
            "To load them, name this folder in the setting `trained`.\n\n"
            f"{self.summary()}\n\n"
            f"Training examples, by who labelled them: {labels}. "
            "Where a model wrote the labels, the scores measure agreement with that model.\n\n"
            f"## Recipe\n\n```json\n{json.dumps(self.recipe, indent=2)}\n```\n"
        )
