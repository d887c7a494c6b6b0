import ipaddress
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wat_pipeline import ConflictError, InputError, ModelError, StorageError, Watcher
from wat_pipeline.settings import load_settings
from wat_services.fleet.cluster import ray_cluster
from wat_training.cluster.storage import RunStorage
from wat_training.job import Job, train
from wat_training.recipes import load_recipe


@pytest.fixture(scope="module")
def cluster(settings):
    with ray_cluster(settings, num_cpus=2):
        yield


@pytest.fixture(scope="module")
def recipe(tiny_qwen):
    return load_recipe("paper", model=tiny_qwen, workers=2, batch_size=2, epochs=2, checkpoint_steps=1)


@pytest.fixture(scope="module")
def undisturbed(cluster, recipe, settings, data, tmp_path_factory):
    return train(recipe, settings, data, tmp_path_factory.mktemp("runs") / "calm")


@pytest.mark.training
def test_the_paper_recipe_runs_on_qwen_and_its_result_answers(undisturbed, colours, tmp_path):
    assert undisturbed.steps == 4
    assert undisturbed.after.answer_loss != undisturbed.before.answer_loss
    assert "base_model" in (undisturbed.folder / "README.md").read_text()
    logs = EventAccumulator(str(undisturbed.folder.parent / "logs")).Reload()
    assert [event.step for event in logs.Scalars("loss/ntp")] == [1, 2, 3, 4]
    assert [event.step for event in logs.Scalars("validation/answer_loss")] == [0, 4]
    watcher = Watcher(trained=undisturbed.folder, profile="paper", data_dir=tmp_path)
    watcher.watch("door", colours)
    assert watcher.ask("door", "Who came?", ["a", "b"]).choice in (0, 1)


@pytest.mark.training
def test_a_killed_run_ends_as_an_undisturbed_one(undisturbed, recipe, settings, data, tmp_path):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(train, recipe, settings, data, tmp_path / "run")
        while not (run.done() or (tmp_path / "run" / "step-3").exists()):  # By then Ray has counted step 1.
            time.sleep(0.02)
        workers = [p for p in psutil.Process().children(recursive=True) if p.name().startswith("ray::RayTrainW")]
        ports = [port for worker in workers for port in worker.net_connections() if port.status == "LISTEN"]
        workers[-1].kill()
        assert not (tmp_path / "run" / "result").exists()
        outcome = run.result()
    addresses = {ipaddress.ip_address(port.laddr.ip.removeprefix("::ffff:")).is_loopback for port in ports}
    assert addresses == {True}
    assert (outcome.before, outcome.after) == (undisturbed.before, undisturbed.after)
    for name in ("vlm.safetensors", "fusion.safetensors"):
        torch.testing.assert_close(
            load_file(outcome.folder / name), load_file(undisturbed.folder / name), atol=0, rtol=0
        )
    logs = EventAccumulator(str(tmp_path / "run" / "logs")).Reload()
    assert [event.step for event in logs.Scalars("loss/ntp")].count(1) == 1  # It did not start again.


@pytest.mark.training
def test_a_run_resumes_only_when_asked_and_only_as_itself(undisturbed, recipe, settings, data, write_set):
    out = undisturbed.folder.parent
    with pytest.raises(ConflictError, match="already holds a run"):
        train(recipe, settings, data, out)
    with pytest.raises(ConflictError, match="another seed"):
        train(recipe.model_copy(update={"seed": 1}), settings, data, out, resume=True)
    other = [{"video": "a.mp4", "question": "Who?", "answer": "Me."}]
    with pytest.raises(ConflictError, match="another training set"):
        train(recipe, settings, write_set(other, [other[0] | {"video": "b.mp4"}]), out, resume=True)
    assert train(recipe.model_copy(update={"workers": 1}), settings, data, out, resume=True) == undisturbed


@pytest.mark.training
def test_a_workers_error_is_told_at_once_and_frees_the_name(cluster, settings, data, tmp_path):
    (empty := tmp_path / "model").mkdir()
    with pytest.raises(ModelError, match=r"^The model .* cannot be loaded"):
        train(load_recipe("lora", model=str(empty), restarts=1000), settings, data, tmp_path / "run")
    assert not (tmp_path / "run" / "run.json").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"answer": 3}, r"train.jsonl, line 2, field answer"),
        ({"ask_at": -1}, r"line 2, field ask_at"),
        ({"evidnce": []}, r"line 2, field evidnce"),
        ({"ask_at": 1, "evidence": [[2, 3]]}, r"line 2: each span of evidence"),
        ({"options": ["a", "b"]}, r"line 2: answer must be the text of one of the options"),
        ({}, r"No example in .*validation.jsonl has evidence"),
    ],
)
def test_a_bad_set_is_refused_before_any_cluster_starts(settings, write_set, tmp_path, row, message):
    good = {"video": "a.mp4", "question": "Who?", "answer": "Me."}
    with pytest.raises(InputError, match=message):
        Job(load_recipe("retriever"), settings, write_set([good, good | row], [good]), tmp_path)


def test_a_video_in_both_splits_is_refused(settings, write_set, tmp_path):
    rows = [{"video": "a.mp4", "question": "Who?", "answer": "Me.", "evidence": [[0, 1]]}]
    with pytest.raises(InputError, match=r"a\.mp4 is in both splits"):
        Job(load_recipe("retriever"), settings, write_set(rows, rows), tmp_path)


@pytest.mark.training
def test_a_wrong_or_missing_key_is_told_without_showing_any(s3, tmp_path):
    with pytest.raises(StorageError, match="cannot be used") as caught:
        RunStorage(load_settings(**{**s3, "s3_secret_key": "not-the-secret"}), tmp_path).claim({}, resume=False)
    assert "not-the-secret" not in str(caught.value)
    with pytest.raises(InputError, match="s3_access_key"):
        RunStorage(load_settings(s3_url=s3["s3_url"]), tmp_path)
