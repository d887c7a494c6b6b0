import shutil
from pathlib import Path

import pytest
import torch

from wat_pipeline import InputError, ModelError, Watcher
from wat_pipeline.models.families import SmolVlm
from wat_pipeline.models.models import Models
from wat_pipeline.thinking.finder import Finder
from wat_training.learning.course import Course
from wat_training.learning.export import export
from wat_training.learning.validation import Scores, verdict
from wat_training.outcome import Outcome
from wat_training.recipes import load_recipe

FAST = {"batch_size": 4, "epochs": 3, "learning_rate": 1e-2, "fusion_learning_rate": 1e-2}


def finish(course, folder):
    course.trainer.before = course.trainer.validate(course.validation)
    while course.trainer.done < course.trainer.steps:
        course.trainer.step()
    export(course, folder)
    return Outcome.read(folder)


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_a_lesson_holds_what_a_watcher_held_at_the_questions_time(settings, data, open_watcher, profile):
    course = Course(load_recipe("retriever", profile=profile), settings.model_copy(update={"capacity": 3}), data)
    for number, lesson in enumerate(course.training):
        watcher, entries = open_watcher(profile=profile, capacity=3), lesson.entries()
        watcher.watch(str(number), lesson.example.video, until=lesson.example.ask_at)
        served = watcher.entries(str(number))
        assert entries.rows[["id", "time", "long_term"]].tolist() == served.rows[["id", "time", "long_term"]].tolist()
        assert entries.rows["until"].max() == min(lesson.example.moment, 5)
        torch.testing.assert_close(entries.descriptors, served.descriptors, atol=1e-3, rtol=0)
        assert lesson.frames(entries.rows)[-1].jpeg == watcher.frames(str(number))[-1].jpeg


@pytest.mark.parametrize(("racl", "fusion_learns"), [("grounded", True), ("paper", False), ("none", False)])
def test_gradients_reach_all_but_the_vision_tower(settings, data, tiny_qwen, racl, fusion_learns):
    course = Course(load_recipe("paper", model=tiny_qwen, racl=racl, workers=1, batch_size=2), settings, data)
    assert set(course.trainer.step()) == ({"ntp"} if racl == "none" else {"ntp", "racl"})
    for name, weight in course.models.vlm.model.named_parameters():
        is_tower = ".visual." in name and ".merger." not in name
        assert weight.grad is None if is_tower else weight.grad.any(), name
    for name in ("fusion.translation.weight", "fusion.attention.out_proj.weight"):
        assert course.trainer.weights[name].grad.any() == fusion_learns


def test_the_tower_sees_each_picture_once(settings, data, tmp_path, monkeypatch):
    seen, tower = [], SmolVlm._encode_batch
    monkeypatch.setattr(SmolVlm, "_encode_batch", lambda vlm, jpegs: seen.extend(jpegs) or tower(vlm, jpegs))
    for seed in range(2):
        Course(load_recipe("lora", profile="paper", cache=tmp_path, seed=seed, **FAST), settings, data).trainer.step()
    assert len(seen) == len(set(seen)) == 18


def test_retrieval_is_learnt_and_reported(settings, write_set, videos, tmp_path):
    words = ["apple", "box", "cup", "dog", "egg", "fig"]
    examples = [
        {"video": video, "question": f"{word * 3} {number * '!!!!'}", "answer": "-", "evidence": [[at, at]]}
        for number, video in enumerate(videos)
        for at, word in enumerate(words)
    ]
    recipe = load_recipe("retriever", profile="paper", epochs=60, fusion_learning_rate=1e-2)
    outcome = finish(Course(recipe, settings, write_set(examples, examples)), tmp_path)
    assert outcome.before.found.count < outcome.after.found.count == 18
    assert outcome.verdict == "better"
    assert str(outcome.after.found) in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("found", "losses", "expected"),
    [
        ([True] * 8, [1.0] * 8, "better"),
        ([True] + [False] * 7, [0.9, 0.8] * 4, "better"),
        ([True] * 2 + [False] * 6, [0.4, 1.5] * 4, "no clear change"),
        ([True] + [False] * 7, [1.0] * 8, "no clear change"),
        ([True] * 8, [1.1] * 8, "worse"),
        ([False] * 8, [0.1] * 8, "worse"),
        ([True] * 8, [float("nan")] * 8, "worse"),
    ],
)
def test_only_a_clear_gain_with_no_loss_is_called_better(found, losses, expected):
    assert verdict(Scores([True] + [False] * 7, [1.0] * 8), Scores(found, losses)) == expected


def test_bad_videos_are_listed_and_the_rest_is_trained_on(settings, write_set, videos, tmp_path):
    (broken := tmp_path / "broken.mp4").write_bytes(b"not a video")
    asked = {"question": "Who came?", "answer": "A fox.", "evidence": [[0, 1]]}
    good, bad = {"video": videos[0], "ask_at": 2, **asked}, [str(broken), str(tmp_path / "gone.mp4"), videos[1]]
    train = [good, *({"video": video, **asked} for video in bad * 2)]
    recipe = load_recipe("retriever", longest_video_s=3, **FAST)
    outcome = finish(Course(recipe, settings, write_set(train, [good])), tmp_path)
    assert outcome.training_examples == 1
    assert [(omission.video, omission.examples) for omission in outcome.skipped] == [(video, 2) for video in bad]
    with pytest.raises(InputError, match=r"No example in .*train.jsonl can be used"):
        Course(recipe, settings, write_set(train[1:], [good]))


@pytest.mark.parametrize("trains", ["fusion", "lora", "full"])
def test_the_result_serves_what_was_trained(settings, data, tmp_path, trains):
    course = Course(load_recipe("retriever", trains=trains, profile="paper", **FAST), settings, data)
    finish(course, tmp_path)
    lesson = course.validation[0]
    jpeg = lesson.frames(lesson.entries().rows)[0].jpeg

    def behaviour(vlm):
        return vlm.next_logits([*vlm.encode([jpeg]), "Who came?"])

    watcher = Watcher(trained=tmp_path, profile="paper", dtype="float32", data_dir=tmp_path)
    untrained = Models(course.settings)
    torch.testing.assert_close(behaviour(watcher.models.vlm), behaviour(course.models.vlm), atol=1e-4, rtol=0)
    assert torch.equal(behaviour(watcher.models.vlm), behaviour(untrained.vlm)) == (trains == "fusion")
    assert (watcher.models.vlm_tag == untrained.vlm_tag) == (trains == "fusion")
    served = watcher.thinker.finder.fusion(32).translation.weight
    assert served.any()
    assert torch.equal(served, course.trainer.weights["fusion.translation.weight"])


@pytest.fixture(scope="module")
def result(settings, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    finish(Course(load_recipe("lora", batch_size=4), settings, data), folder)
    return folder


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"profile": "paper"}, "trained for the profile default, not paper"),
        ({"model": "other/model"}, "trained for the model .*, not other/model"),
        ({"descriptor": "vlm"}, "trained for the descriptor siglip, not vlm"),
        ({"descriptor_model": "other/siglip"}, "trained for the descriptor_model"),
        ({"api_url": "http://127.0.0.1:1/v1"}, "cannot be used with api_url"),
        ({"trained": Path(__file__).parent}, "is not the result/ folder"),
    ],
)
def test_a_result_for_something_else_is_refused(settings, tiny_settings, result, given, message):
    with pytest.raises(InputError, match=message):
        Watcher(**{**tiny_settings, "trained": result, **given})
    with pytest.raises(InputError, match=message):
        Finder(settings.model_copy(update={"trained": result, **given}), torch.randn, torch.device("cpu"))


@pytest.mark.parametrize("name", ["fusion.safetensors", "vlm.safetensors"])
def test_damaged_weights_are_named(tiny_settings, result, tmp_path, name):
    copy = shutil.copytree(result, tmp_path / "copy")
    (copy / name).write_bytes((result / name).read_bytes()[:-100])
    with pytest.raises(ModelError, match=f"{name} is missing or damaged"):
        Watcher(**tiny_settings, trained=copy)


def test_evidence_past_the_videos_end_is_listed_and_left_out(settings, write_set, videos):
    good = {"video": videos[0], "question": "Who came?", "answer": "A fox.", "evidence": [[1, 2]]}
    course = Course(load_recipe("retriever"), settings, write_set([good, good | {"evidence": [[1000, 2000]]}], [good]))
    assert (len(course.training), ["in seconds" in skipped.reason for skipped in course.skipped]) == (1, [True])
