import json

import pytest

from programs import wat
from wat_pipeline import InputError
from wat_services.bench import footprint, recall
from wat_training.clips import load_clips
from wat_training.evaluation.shots import one_stream
from wat_training.report import Share


def bench(*arguments):
    return list(wat("bench", *arguments, "--json")["tables"].values())


def test_watch_times_three_methods_on_three_workloads(labelled_clips):
    busy, idle, _ = bench("watch", labelled_clips, "--repeats", 1)
    assert [row["admitted"] for row in busy] == ["160 of 160", "24 of 24", "24 of 24"]
    assert 60 <= int(idle[0]["admitted"].removesuffix(" of 600")) < 100
    assert busy[0]["ratio"] == busy[0]["frames/s"]["median"] / busy[1]["frames/s"]["median"]


def test_ask_puts_every_question_to_every_method(labelled_clips):
    _, padded, speed = bench("ask", labelled_clips, "--capacity", 16)
    assert len(padded) == 5
    assert {(row["past"]["total"], row["past, held out"]["total"], row["now"]["total"]) for row in padded} == {
        (3, 1, 3)
    }
    assert [row["times sooner"] for row in speed if row["method"].startswith("paper")] == [1, 1]


def test_recall_compares_eviction_rules(labelled_clips, monkeypatch):
    monkeypatch.setattr(recall, "DAY_S", 2400)
    monkeypatch.setattr(recall, "_NIGHT_S", 800)
    monkeypatch.setattr(footprint, "_BUDGET", 10_000_000)
    monkeypatch.setattr(footprint, "_FILLINGS", 0.01)
    search, gate, day, _, month, room = bench("recall", labelled_clips, "--capacity", 16, "--days", 2)
    assert [row["all"]["total"] for row in search] == [3, 3, 3]
    assert gate[0]["all"]["count"] == 3
    assert {row["rule"]: row["all"]["count"] for row in day}["first in, first out"] == 0
    assert month[0]["all"]["count"] == 3
    assert room[1]["frames"] == 10 * room[0]["frames"]


def test_serve_loses_no_acknowledged_frame_to_a_crash(labelled_clips):
    rates, _, idle, rain, (crashes,) = bench("serve", labelled_clips, "--cameras", 4, "--seconds", 5, "--kills", 4)
    assert [row["camera"] for row in rates] == ["busy", "idle"]
    assert idle[-2] == rain[-2] == {"measure": "frames shed by quiet cameras", "value": 0}
    assert crashes["acknowledged frames"] > 10
    assert crashes["of them missing"] == crashes["starts with a stream that did not open"] == 0


def test_padding_keeps_the_clips_whole_and_in_order(labelled_clips):
    clips = load_clips(labelled_clips)
    shots = one_stream(clips, 100)
    assert len({shot.jpeg for shot in shots}) == 100
    assert [shot.jpeg for shot in shots if shot.clip] == [jpeg for clip in clips for _, jpeg in clip.frames]


@pytest.mark.parametrize(("change", "problem"), [({"answer": 2}, "index into options"), ({"question": " "}, "empty")])
def test_bad_labels_are_located(labelled_clips, change, problem):
    labels = json.loads((labelled_clips / "labels.json").read_bytes())
    labels["clips"][1]["questions"][0] |= change
    (labelled_clips / "labels.json").write_text(json.dumps(labels))
    with pytest.raises(InputError, match=rf"row 2 .*field questions\.0.*{problem}"):
        load_clips(labelled_clips)


def test_wilson_interval():
    share = Share.of([True] * 81 + [False] * 182)
    assert (share.low, share.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
