import codecs
import json
import random
import subprocess
import sys
from collections import Counter

import pytest
from typer.testing import CliRunner

import media
from wat_pipeline import ConflictError, InputError
from wat_pipeline.sources.files import open_source
from wat_services.cli.main import app
from wat_training.data.labelling import Scene, label, questions_about
from wat_training.data.mix import Collections, mix
from wat_training.data.pool import Plan
from wat_training.data.sources import source_id
from wat_training.examples import SPLITS, read_examples

STILL = media.jpeg(media.mosaic(0, (16, 16)))


def read(folder):
    return [example for split in SPLITS for example in read_examples(folder / f"{split}.jsonl")]


def dropped(folder):
    return [json.loads(line) for line in (folder / "dropped.jsonl").read_text().splitlines()]


def llava_row(video, length="0_30_s", questions=1):
    pairs = [(("human", f"<image>\nQuel café, {number} ?"), ("gpt", "Noir.")) for number in range(questions)]
    turns = [{"from": who, "value": text} for pair in pairs for who, text in pair]
    return {"id": "x", "video": video, "data_source": f"{length}_academic_v0_1", "conversations": turns}


def write_llava(folder, rows, *, missing=()):
    for video in {row["video"] for row in rows} - set(missing):
        (folder / video).parent.mkdir(parents=True, exist_ok=True)
        (folder / video).write_bytes(STILL)
    (path := folder / "0_30_s_academic_oe_v0_1_qa_processed.json").write_text(json.dumps(rows, indent=1))
    return path


def timechat_row(folder, numbers):
    messages = [{"role": "user", "content": "<video>\nWhat changed?"}, {"role": "assistant", "content": "The light."}]
    return {"messages": messages, "videos": [[f"{folder}/{number:06}.jpg" for number in numbers]], "start_time": 3}


def write_frames(folder, numbers):
    folder.mkdir(parents=True)
    for number in numbers:
        (folder / f"{number:06}.jpg").write_bytes(STILL)


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("video", "source"),
    [
        ("academic_source/youcook2/101/zukEQgbWdsY/split_2.mp4", "zukEQgbWdsY"),
        ("youtube_video_2024/ytb_-vhwlGY6CGg.mp4", "-vhwlGY6CGg"),
        ("activitynet/v_QOlSCBRmfWY.mkv", "QOlSCBRmfWY"),
        ("COIN/v_QOlSCBRmf.mp4", "v_QOlSCBRmf"),
        ("hirest/2YZHJOLuA8o_63_216.mp4", "2YZHJOLuA8o"),
        ("frames/qvhighlights/2YZHJOLuA8o_60.0_210.0", "2YZHJOLuA8o"),
        ("YouTube_Games/8gtpP2Toigg&list=PL3bIgEVl&index=2.mp4", "8gtpP2Toigg"),
        ("perception_test/video_10064.mp4", "video_10064"),
        ("sample_7\\video.mp4", "sample_7"),
    ],
)
def test_a_clip_is_traced_to_its_source(video, source):
    assert source_id(video) == source


def test_the_published_rows_are_read(shared, tmp_path):
    samples = shared / "benchmarks/data/training_samples"
    write_llava(tmp_path, [llava_row("academic_source/youcook2/101/zukEQgbWdsY/split_2.mp4")])
    write_frames(tmp_path / "frames/videoic/30100445", range(1, 301))
    llava, timechat = next(samples.glob("llava*")), next(samples.glob("timechat*"))
    mix(Collections(llava, tmp_path, timechat, tmp_path, "timechatonline/timeit-v2"), Plan(tmp_path / "set"), 100)
    arm, skillet, online = sorted(read(tmp_path / "set"), key=lambda example: example.answer)
    assert {(example.answer, len(example.options)) for example in (skillet, arm)} == {("A tattoo", 4), ("Black", 4)}
    assert {skillet.question, arm.question} == {
        "What is visible on the person's arm in the video?",
        "What is the color of the skillet in the video?",
    }
    assert (online.source, online.ask_at, online.question[:4]) == ("30100445", 290, "What")


def test_an_online_question_comes_at_its_last_frame_however_frames_are_numbered(tmp_path):
    numbering = {"zero": range(200), "one": range(1, 201), "gaps": range(0, 400, 2)}
    for name, numbers in numbering.items():
        write_frames(tmp_path / name, numbers)
        (tmp_path / name / "000150.jpg").write_bytes(last := media.jpeg(media.mosaic(1)))
    rows = write_lines(tmp_path / "rows.jsonl", [timechat_row(name, [150, 140]) for name in numbering])
    mix(Collections(timechat=rows), Plan(tmp_path / "set"), 3)
    examples = read(tmp_path / "set")
    assert len(examples) == 3
    for example in examples:
        assert [s for s in open_source(example.video).samples() if s.time <= example.ask_at][-1].picture.jpeg() == last


def test_most_short_online_videos_are_dropped(tmp_path):
    for number in range(100):
        write_frames(tmp_path / f"v{number}", [1])
    rows = write_lines(tmp_path / "rows.jsonl", [timechat_row(f"v{number}", [1]) for number in range(101)])
    report = mix(Collections(timechat=rows), Plan(tmp_path / "set"), 100)
    assert 3 <= report.parts["online"] <= 20
    assert report.dropped == {"short online video": 100 - report.parts["online"], "missing or broken video": 1}
    assert report.shortfall == {"online": 100 - report.parts["online"]}


def test_the_draw_follows_the_shares_and_the_seed_and_splits_by_source(tmp_path):
    lengths = ["0_30_s", "30_60_s", "1_2_m", "2_3_m"]
    rows = [llava_row(f"v{n}/split_{part}.mp4", lengths[(n + part) % 4], 3) for n in range(20) for part in range(2)]

    def draw(name, rows, seed):
        plan = Plan(tmp_path / name, seed, validation_share=0.25)
        report = mix(Collections(write_llava(tmp_path, rows).parent), plan, 60, {"short": 2, "medium": 1})
        assert (report.parts, report.dropped) == ({"short": 40, "medium": 20}, {"beyond its part's share": 60})
        return [list(read_examples(plan.out / f"{split}.jsonl")) for split in SPLITS]

    train, validation = draw("a", rows, 0)
    assert {e.source for e in train}.isdisjoint(e.source for e in validation)
    assert len({e.source for e in validation}) == 5
    assert draw("b", rows[::-1], 0) == [train, validation] != draw("c", rows, 1)
    with pytest.raises(ConflictError, match="already holds"):
        draw("a", rows, 0)


def test_what_is_dropped_is_counted_and_listed(tmp_path):
    (benchmark := tmp_path / "ovo.json").write_text(json.dumps([{"video": "hirest/2YZHJOLuA8o_63_216.mp4"}]))
    wordy = llava_row("wordy.mp4")
    wordy["conversations"][0]["value"] *= 200
    names = ["a.mp4", "b.mp4", "b.mp4", "ytb_2YZHJOLuA8o.mp4", "gone.mp4", "broken.mp4"]
    rows = write_llava(
        tmp_path, [*map(llava_row, names), wordy, llava_row("h.mp4", "llava_hound")], missing=["gone.mp4"]
    )
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    flags = ["--llava", rows, "--exclude", benchmark, "--out", tmp_path / "set", "--json"]
    report = json.loads(CliRunner().invoke(app, ["data", "mix", *map(str, flags)], catch_exceptions=False).stdout)
    listed = {row["video"].rpartition("/")[2]: row["reason"] for row in dropped(tmp_path / "set")}
    assert listed == {
        "b.mp4": "duplicate",
        "ytb_2YZHJOLuA8o.mp4": "evaluation video",
        "gone.mp4": "missing or broken video",
        "broken.mp4": "missing or broken video",
        "wordy.mp4": "unusable text",
        "h.mp4": "not in a length that the mix takes",
    }
    assert (report["dropped"], report["examples"]) == (Counter(listed.values()), {"train": 1, "validation": 1})


def test_a_malformed_row_names_its_file_line_and_field(tmp_path):
    rows = write_lines(tmp_path / "rows.jsonl", [timechat_row("a", [1]), {**timechat_row("a", [1]), "videos": [["x"]]}])
    with pytest.raises(InputError, match=r"rows.jsonl, line 2, field videos: the frames must be numbered"):
        mix(Collections(timechat=rows), Plan(tmp_path / "set"), 2)
    rows = write_llava(tmp_path, [llava_row("a.mp4"), {**llava_row("b.mp4"), "conversations": [{"from": "gpt"}] * 2}])
    with pytest.raises(InputError, match=r"processed.json, row 2 .*line 29.*, field conversations.0.value"):
        mix(Collections(rows), Plan(tmp_path / "set"), 2)


def test_a_set_reads_the_same_however_it_was_saved(data, tmp_path):
    plain = list(read_examples(data / "train.jsonl"))
    lines = [example.model_dump_json() for example in plain]
    (tmp_path / "train.jsonl").write_bytes(codecs.BOM_UTF8 + "\r\n\r\n".join(lines).encode())
    assert list(read_examples(tmp_path / "train.jsonl")) == plain
    assert plain[2].question == "Où était le café ?"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_times_the_rows_take_no_more_memory(tmp_path):
    script = (
        "import sys, pathlib; from wat_services.cli.main import app; app(sys.argv[1:], standalone_mode=False);"
        "print(pathlib.Path('/proc/self/status').read_text().partition('VmHWM:')[2].split()[0])"
    )

    def peak_kb(count):
        rows = [llava_row(f"{number % 100}.mp4") for number in range(count)]
        for number, row in enumerate(rows):
            row["conversations"][1]["value"] = f"Answer {number}. " * 40
        flags = ["--llava", write_llava(tmp_path, rows), "--out", tmp_path / str(count), "--size", str(2 * count)]
        output = subprocess.check_output([sys.executable, "-c", script, "data", "mix", *flags])
        assert len(read(tmp_path / str(count))) == count
        return int(output.split()[-1])

    assert peak_kb(50_000) < peak_kb(5000) + 5000  # The larger set's text alone is 28 MB.


def test_no_written_question_rests_on_the_future():
    scenes = [Scene(5 * at, 5 * at + 4, f"Scene {at}.") for at in range(4)]
    written = list(questions_about(scenes, random.Random(0)))
    assert Counter(fields["kind"] for fields in written) == {"real-time": 4, "backward": 3, "forecasting": 3}
    for fields in written:
        answer = next(scene for scene in scenes if scene.description == fields["answer"])
        assert all(end <= fields["ask_at"] for _, end in fields["evidence"])
        assert (answer.start > fields["ask_at"]) == (fields["kind"] == "forecasting")
        assert ((answer.start, answer.end) in fields["evidence"]) == (fields["kind"] != "forecasting")


def test_footage_and_stored_memory_are_labelled_by_the_model(watcher, videos, tmp_path):
    watcher.add_frames("front door", media.live(range(8)))
    report = label(watcher, [tmp_path / videos[0], tmp_path / "gone.mp4"], ["front door"], Plan(tmp_path / "a"), 2)
    assert (sum(report.sources.values()), report.dropped) == (3, {"missing or broken video": 1})
    examples = read((tmp_path / "a").rename(tmp_path / "moved"))
    assert {example.kind for example in examples} == {"real-time", "backward", "forecasting"}
    assert all(e.labelled_by == "model" and e.evidence and open_source(e.video) for e in examples)
    assert mix(Collections(sets=[tmp_path / "moved"]), Plan(tmp_path / "b"), 2).parts == {"added": len(examples)}
    with pytest.raises(InputError, match="at least two"):
        label(watcher, [tmp_path / videos[0]], [], Plan(tmp_path / "c"), 2)
