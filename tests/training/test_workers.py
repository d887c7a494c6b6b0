"""Two real processes over gloo, without Ray."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.distributed.tensor import DTensor

from wat_pipeline.settings import load_settings
from wat_training.cluster.rendezvous import join
from wat_training.learning.course import Course
from wat_training.recipes import load_recipe

CASES = [("fusion", "grounded"), ("lora", "grounded"), ("full", "grounded"), ("full", "paper")]


def open_course(model, data, trains, racl):
    fields = {"model": model, "dtype": "float32", "batch_size": 4, "epochs": 2, "negatives": 2}
    recipe = load_recipe("paper", trains=trains, racl=racl, workers=1, **fields)
    return Course(recipe, load_settings(device="cpu", evidence_frames=2), Path(data))


def first_step(course):
    def whole(tensor):
        return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().clone()

    trainer = course.trainer
    scores, losses = trainer.validate(course.validation), trainer.step()
    return {
        "found": scores.found,
        "losses": torch.tensor([*scores.answer_losses, *losses.values()]),
        "gradients": {name: whole(weight.grad) for name, weight in trainer.weights.items()},
        "weights": {name: whole(weight) for name, weight in trainer.weights.items()},
        "sharded": any(isinstance(weight, DTensor) for weight in trainer.weights.values()),
    }


@pytest.fixture(scope="module")
def by_two(tiny_qwen, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    workers = [subprocess.Popen([sys.executable, __file__, rank, folder, tiny_qwen, data]) for rank in "01"]
    try:
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return folder


@pytest.mark.parametrize(("trains", "racl"), CASES)
def test_two_workers_make_the_update_of_one_with_both_halves(by_two, tiny_qwen, data, trains, racl):
    two, one = torch.load(by_two / f"{trains}-{racl}.pt"), first_step(open_course(tiny_qwen, data, trains, racl))
    assert (two["found"], two["sharded"]) == (one["found"], trains == "full")
    torch.testing.assert_close(two["losses"], one["losses"])
    torch.testing.assert_close(two["gradients"], one["gradients"], atol=1e-6, rtol=1e-4)
    torch.testing.assert_close(two["weights"], one["weights"], atol=2e-6, rtol=0)  # A fifth of a step.


def test_a_sharded_checkpoint_loads_on_one_worker(by_two, tiny_qwen, data):
    trainer = open_course(tiny_qwen, data, "full", "paper").trainer
    trainer.restore(by_two / "full-paper")
    assert trainer.done == 1
    torch.testing.assert_close(trainer.weights, torch.load(by_two / "full-paper.pt")["weights"], atol=0, rtol=0)


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.set_num_threads(1)
    join(folder / "rendezvous", rank, 2)
    for case in CASES:
        course, name = open_course(*sys.argv[3:], *case), "-".join(case)
        result = first_step(course)
        course.trainer.save(folder / name)
        if rank == 0:
            torch.save(result, folder / f"{name}.pt")
    torch.distributed.destroy_process_group()
