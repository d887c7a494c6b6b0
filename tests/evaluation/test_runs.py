"""`wat eval`, on generated videos laid out as each benchmark's are."""

import json
import os
import sys
from pathlib import Path

import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from programs import wat
from wat_pipeline import InputError, ModelError
from wat_pipeline.thinking.thinker import Thinker
from wat_training.evaluation import sittings

OPTIONS = ["A. one", "B. two", "C. three", "D. four"]


def evaluate(name, rows, *flags):
    Path("rows.json").write_text(json.dumps(rows))
    return wat("eval", name, "rows.json", "--videos", "videos", *flags, "--json")["tables"]


def replies(name):
    return [json.loads(line) for line in Path(f"wat-results/{name}.jsonl").read_text().splitlines()]


def real_time(number, *seconds):
    asked = {"task_type": "Counting", "question": "How many?", "options": OPTIONS, "answer": "A"}
    questions = [{**asked, "time_stamp": f"00:00:{second:02}"} for second in seconds]
    return {"video_path": f"./videos/sample_{number}_real.mp4", "questions": questions, "captions": "never shown"}


@pytest.fixture
def opened(monkeypatch):
    """The name of each video that is opened."""
    names, open_source = [], sittings.open_source
    monkeypatch.setattr(sittings, "open_source", lambda path: names.append(path.name) or open_source(path))
    return names


@pytest.fixture
def model_says(monkeypatch):
    """Puts a function of the question and its frames in the model's place."""

    def script(reply):
        def answer(self, question, frames, on_text):
            text = reply(question, frames)
            return text, question.options.index(text) if question.options else None

        monkeypatch.setattr(Thinker, "answer", answer)

    return script


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_a_video_is_watched_once_and_no_question_sees_its_future(videos, opened, profile):
    videos("sample_1_real.mp4", "sample_2/video.mp4")
    tables = evaluate("streamingbench", [real_time(1, 6, 2), real_time(2, 59), real_time(1, 4)], "--profile", profile)
    assert opened == ["sample_1_real.mp4", "video.mp4"]
    assert [(reply["at"], max(reply["evidence"])) for reply in replies("streamingbench")] == [
        (6, 6),
        (2, 2),
        (4, 4),
        (59, 7),
    ]
    assert tables["Watching"][0]["questions past their video's end"] == 1
    assert tables["Scores"][0]["published: WAT"] == 77.7
    assert json.loads(Path("wat-results/streamingbench.json").read_bytes())["tables"] == tables
    assert "| real-time |" in Path("wat-results/streamingbench.md").read_text()
    with Image.open("wat-results/streamingbench.png") as plot:
        assert plot.format == "PNG"


def test_missing_and_broken_videos_are_listed_scored_strictly_and_retried(videos, opened, model_says):
    model_says(lambda question, frames: "one")
    videos("sample_1_real.mp4")
    Path("videos/sample_2_real.mp4").write_bytes(b"not a video")
    rows = [real_time(number, 2, 3) for number in (3, 2, 1, 4)]
    tables = evaluate("streamingbench", rows)
    (score,) = tables["Scores"]
    assert (score["official"]["percent"], score["strict"]["percent"], score["answered"], score["asked"]) == (
        100,
        25,
        2,
        8,
    )
    missing, broken, _ = tables["Not answered"]
    assert (missing["video"], missing["questions"]) == ("sample_3_real.mp4", 2)
    assert "No such file" in missing["why"]
    assert "not a video" in broken["why"]

    opened.clear()
    videos("sample_2_real.mp4", "sample_3_real.mp4", "sample_4_real.mp4")
    assert "Not answered" not in evaluate("streamingbench", rows)
    assert sorted(opened) == ["sample_2_real.mp4", "sample_3_real.mp4", "sample_4_real.mp4"]


def test_questions_before_a_video_breaks_are_answered(videos, monkeypatch):
    def breaking(path, whole=sittings._samples):
        yield from list(whole(path))[:4]
        raise InputError("It is incomplete.")

    videos("sample_1_real.mp4")
    monkeypatch.setattr(sittings, "_samples", breaking)
    evaluate("streamingbench", [real_time(1, 3, 6)])
    assert [reply["problem"] for reply in replies("streamingbench")] == [None, "It is incomplete."]


def test_a_run_resumes_only_from_the_same_settings_questions_and_video(videos, opened, model_says, monkeypatch):
    model_says(lambda question, frames: "one")
    videos("sample_1_real.mp4")

    def is_watched(second=7, *flags):
        opened.clear()
        evaluate("streamingbench", [real_time(1, second)], *flags)
        return bool(opened)

    assert is_watched()
    assert not is_watched()
    assert is_watched(7, "--capacity", 4)
    assert replies("streamingbench")[0]["evictions"] == 4
    assert is_watched(6)
    monkeypatch.setenv("WAT_API_KEY", "a-secret")
    assert not is_watched()
    assert replies("streamingbench")[0]["evictions"] == 0
    videos("other.mp4", "sample_1_real.mp4")
    assert is_watched()
    assert not any(b"a-secret" in file.read_bytes() for file in Path("wat-results").rglob("*.*"))


def test_a_proactive_question_is_polled_until_its_first_yes_or_four_seconds_late(videos, model_says):
    polled = []

    def reply(question, frames):
        if not question.options:
            return "Go"
        polled.append(("soon" in question.text, frames[-1].time))
        return "Yes" if polled[-1] == (True, 3) else "No"

    model_says(reply)
    videos("sample_1_proactive.mp4")
    asked = {"task_type": "Proactive Output", "time_stamp": "0:00:01", "ground_truth_time_stamp": "0:00:02"}
    questions = [{**asked, "question": text, "ground_truth_output": "Go"} for text in ("Say Go soon.", "Say Go never.")]
    tables = evaluate("streamingbench", [{"video_path": "./videos/sample_1_proactive.mp4", "questions": questions}])
    assert polled == [(True, 2), (False, 2), (True, 3), (False, 3), (False, 4), (False, 5), (False, 6)]
    assert (tables["Scores"][0]["official"]["percent"], tables["Scores"][0]["answered"]) == (50, 2)


def test_ovo_asks_all_three_groups_from_source_or_cut_videos(videos):
    videos("src_videos/COIN/a.mp4", "chunked_videos/4_0.mp4", "chunked_videos/4_1.mp4")
    choice = {"video": "COIN/a.mp4", "question": "What?", "options": ["", "x" * 600], "gt": 1, "realtime": 2.2}
    steps = [{"realtime": second, "step": "pour", "type": 1} for second in (5, 1)]
    rows = [
        {"id": 0, "task": "OCR", **choice},
        {"id": 1, "task": "HLD", **choice},
        {"id": 2, "task": "REC", "video": "COIN/a.mp4", "activity": "a", "test_info": [{"realtime": 4, "count": 2}]},
        {"id": 3, "task": "CRR", "video": "COIN/a.mp4", "question": "Who?", "test_info": [{"realtime": 6, "type": 0}]},
        {"id": 4, "task": "SSR", "video": "COIN/b.mp4", "test_info": steps},
    ]
    answered = {row["figure"]: row["answered"] for row in evaluate("ovo", rows)["Scores"]}
    assert answered == {"overall": 6, "real-time": 1, "backward": 1, "forward": 4, "overall without HLD": 5}
    assert [reply["watched_s"] for reply in replies("ovo")] == [3, 3, 4, 6, 5, 1]
    assert {reply["text"] for reply in replies("ovo")[3:]} <= {"Yes", "No"}


def test_mlvu_and_video_mme_ask_at_the_end(videos):
    videos("video/plotQA/a.mp4", "2_needle/a.mp4", "data/xyz.MP4")
    row = {"video": "a.mp4", "question": "What?", "candidates": ["x", "y"], "answer": "y"}
    evaluate("mlvu", [{**row, "question_type": task} for task in ("plotQA", "findNeedle")])

    row = {"video_id": "001", "videoID": "xyz", "duration": "long", "task_type": "Counting", "question": "What?"}
    parquet.write_table(pyarrow.Table.from_pylist([{**row, "options": OPTIONS, "answer": "D"}]), "test.parquet")
    scores = wat("eval", "video-mme", "test.parquet", "--videos", "videos", "--json")["tables"]["Scores"]
    assert [(row["figure"], row["published: WAT"]) for row in scores] == [("overall", 62.4), ("long", 50.8)]
    assert [reply["watched_s"] for reply in replies("mlvu") + replies("video-mme")] == [7, 7, 7]


def test_clips_play_as_one_stream_and_a_broken_one_is_counted(clips):
    (clips / "1.mp4").write_bytes(b"")
    tables = wat("eval", "clips", clips, "--json")["tables"]
    counts = {row["figure"]: (row["answered"], row["asked"]) for row in tables["Scores"]}
    assert (counts["past"], counts["search"], counts["now, held out"]) == ((2, 3), (2, 3), (1, 1))
    assert [(row["video"], row["questions"]) for row in tables["Not answered"]] == [("1.mp4", 4)]
    watched = [(reply["task"], reply["watched_s"]) for reply in replies("clips") if reply["video"] == "2.mp4"]
    assert watched == [("past", 15), ("now", 11), ("search", 15), ("kept", 15)]


def test_one_unanswered_question_is_listed_but_a_dead_model_ends_the_run(videos, model_says):
    def reply(question, frames):
        if frames[-1].time > 1:
            raise ModelError("It said nothing.")
        return "one"

    model_says(reply)
    videos("sample_1_real.mp4")
    assert evaluate("streamingbench", [real_time(1, 1, 2)])["Not answered"][0]["why"] == "It said nothing."
    with pytest.raises(ModelError, match=r"10 questions in a row .* It said nothing"):
        evaluate("streamingbench", [real_time(1, *range(20))])


@pytest.mark.parametrize(
    ("name", "rows", "flags", "message"),
    [
        ("ovo-bench", [], [], "no benchmark called 'ovo-bench'"),
        ("streamingbench", [], [], "holds no questions"),
        ("streamingbench", [real_time(9, 1)], [], "None of the 1 questions .* No such file"),
        ("streamingbench", [real_time(1, 1)], ["--task", "Count"], "The tasks are Counting"),
        ("streamingbench", [real_time(1, 1), {**real_time(1, 1), "video_path": "sample_1_sqa.mp4"}], [], "for both"),
        ("mlvu", [real_time(1, 1)], [], "row 1 .* field video"),
    ],
)
def test_mistakes_get_one_clear_line(videos, name, rows, flags, message):
    videos("sample_1/video.mp4")
    with pytest.raises(InputError, match=message):
        evaluate(name, rows, *flags)


def test_a_missing_extra_is_named(videos, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "wat_services.fleet.cluster", raising=False)
    with pytest.raises(InputError, match=r"needs ray.*\[train\]"):
        evaluate("streamingbench", [real_time(1, 1)], "--workers", 2)


@pytest.mark.training
def test_ray_workers_reply_as_one_process_does_and_outlast_a_video_that_kills_them(videos, monkeypatch):
    def deadly(path):
        return sittings.open_source(path).samples() if path.exists() else os._exit(1)

    videos("sample_1_real.mp4", "sample_2_real.mp4")
    rows = [real_time(number, 2, 5) for number in range(3)]
    evaluate("streamingbench", rows)
    in_one_process = replies("streamingbench")
    Path("wat-results").rename("earlier")

    monkeypatch.setattr(sittings, "_samples", deadly)
    (lost,) = evaluate("streamingbench", rows, "--workers", 2)["Not answered"]
    assert lost == {"video": "sample_0_real.mp4", "questions": 2, "why": "The worker died on this video, twice."}
    assert replies("streamingbench")[2:] == in_one_process[2:]
