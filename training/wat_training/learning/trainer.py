"""The steps of one run. A step depends only on the weights, the optimizer's state and its own number."""

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.tensor import DTensor

from wat_pipeline.errors import ModelError
from wat_training.learning import team
from wat_training.learning.lessons import Lesson
from wat_training.learning.student import Student
from wat_training.learning.validation import Scores, validate
from wat_training.recipes import Recipe

_WARM_UP = 0.03
_MOST_GRADIENT_NORM = 1.0


class Trainer:
    def __init__(self, recipe: Recipe, student: Student, lessons: Sequence[Lesson]) -> None:
        self._recipe, self._student, self._lessons = recipe, student, lessons
        self.weights = {name: weight for name, weight in student.named_parameters() if weight.requires_grad}
        rates = {"fusion.": recipe.fusion_learning_rate, "vlm.": recipe.learning_rate}
        groups = [
            {"params": weights, "peak": rate}
            for part, rate in rates.items()
            if (weights := [weight for name, weight in self.weights.items() if name.startswith(part)])
        ]
        self._optimizer = torch.optim.Adam(groups)
        self.steps = math.ceil(recipe.epochs * len(lessons) / recipe.batch_size)
        self.done = 0
        self.before = Scores([], [])
        """Validation at step 0."""

    def step(self) -> dict[str, float]:
        """Learn from the next batch, and return its losses."""
        recalls = [self._student.recall(lesson) for lesson in team.share(self._batch())]
        losses: dict[str, Tensor] = {}
        self._clear_gradients()
        if self._recipe.racl != "none":
            losses["racl"] = _backward(self._student.alignment_loss(recalls, self.done))
        if self._recipe.trains_vlm:  # One prompt's activations at a time.
            shares = [_backward(self._student.answer_loss(recall) / len(recalls)) for recall in recalls]
            losses["ntp"] = torch.stack(shares).sum()
        self._update()
        self.done += 1
        return {name: float(team.average(loss)) for name, loss in losses.items()}

    def validate(self, lessons: Sequence[Lesson]) -> Scores:
        return validate(self._student, lessons, with_answers=self._recipe.trains_vlm)

    def save(self, folder: Path) -> None:
        """Each worker writes its own part. Together the parts load on any number of workers."""
        save(self._state(), checkpoint_id=folder, no_dist=team.size() == 1)

    def restore(self, folder: Path) -> None:
        self._clear_gradients()
        self._optimizer.step()  # Changes no weight, but makes the state that is about to be filled.
        state = self._state()
        load(state, checkpoint_id=folder, no_dist=team.size() == 1)
        self.done, self.before = state["done"], Scores.from_json(state["before"])

    def _state(self) -> dict[str, Any]:
        tensors = {name: {"weight": w.detach(), **self._optimizer.state[w]} for name, w in self.weights.items()}
        return {"tensors": tensors, "done": self.done, "before": self.before.to_json()}

    def _batch(self) -> list[Lesson]:
        """The epochs are laid end to end, so every batch is full."""
        size, count = self._recipe.batch_size, len(self._lessons)
        places = (divmod(at, count) for at in range(self.done * size, (self.done + 1) * size))
        return [self._lessons[_order(self._recipe.seed, epoch, count)[at]] for epoch, at in places]

    def _clear_gradients(self) -> None:
        """Zeros, not None: a weight that the loss does not reach is still averaged and stored like the rest."""
        for weight in self.weights.values():
            weight.grad = torch.zeros_like(weight)

    def _update(self) -> None:
        warm = math.ceil(_WARM_UP * self.steps)
        pace = min((self.done + 1) / warm, (1 + math.cos(math.pi * self.done / self.steps)) / 2)
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * pace
            for weight in group["params"]:
                if not isinstance(weight, DTensor):  # FSDP has averaged those that it holds.
                    team.average(weight.grad)
            if not torch.nn.utils.clip_grad_norm_(group["params"], _MOST_GRADIENT_NORM).isfinite():
                raise ModelError(f"Training diverged at step {self.done + 1}. Lower the learning rates.")
        self._optimizer.step()


def _backward(loss: Tensor) -> Tensor:
    if loss.requires_grad:  # As published, RACL reaches nothing that the retriever recipe trains.
        loss.backward()
    return loss.detach()


@lru_cache(2)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(count), count)
