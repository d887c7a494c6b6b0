import os
import resource
import signal
import subprocess
import time

import pytest
from PIL import Image

import media
from programs import WAT, refusal, wat

pytestmark = pytest.mark.usefixtures("tiny_environment")


@pytest.fixture
def busy_clip(tmp_path):
    return media.write_video(tmp_path / "busy.mp4", [media.mosaic(second // 2) for second in range(60)])


def test_ask_prints_the_answer_then_its_evidence(colours):
    assert wat("ask", colours, "What is it now?", "--option", "a", "--option", "a") == "a\nEvidence: 0:02, 0:04\n"


def test_json_and_saved_frames(colours, tmp_path):
    answer = wat("ask", colours, "What is it now?", "--at", "0:01", "--json", "--save", tmp_path / "new/frames")
    (cited,) = answer["evidence"]
    assert (cited["stream"], cited["time"], answer["choice"]) == (str(colours), 0, None)
    assert Image.open(cited["file"]).getpixel((100, 100)) == pytest.approx(media.RED, abs=6)
    hits = wat("search", colours, "green", "--since", "2", "--until", "3.5", "--json")["hits"]
    assert [(hit["time"], hit["until"], type(hit["score"])) for hit in hits] == [(2, 3.5, float)]


@pytest.mark.parametrize("settings", [[], ["--capacity", "6"], ["--capacity", "6", "--profile", "paper"]])
def test_at_equals_watching_only_up_to_then(busy_clip, tmp_path, settings):
    wat("search", busy_clip, "anything", *settings)
    for command in (["search", busy_clip, "anything", "--limit", "99"], ["ask", busy_clip, "What is there now?"]):
        arguments = [*command, "--at", "31.5", "--json", *settings]
        assert wat(*arguments) == wat(*arguments, "--data-dir", tmp_path / "fresh")


def test_a_second_question_writes_nothing(colours, tmp_path):
    wat("ask", colours, "Who came?")
    stored = sorted((tmp_path / "data").rglob("*"))
    wat("ask", colours, "Who left?", "--at", "3")
    assert sorted((tmp_path / "data").rglob("*")) == stored


def test_memories_of_files_are_bounded(colours, busy_clip, tmp_path, monkeypatch):
    monkeypatch.setenv("WAT_FILE_CACHE", "1kB")
    for clip in (colours, busy_clip):
        wat("search", clip, "anything")
    assert len(list((tmp_path / "data").rglob("*.checkpoint"))) == 1


def test_doctor_lists_unreadable_stills(tmp_path):
    (tmp_path / "1.jpg").write_bytes(media.jpeg(media.mosaic(1)))
    assert wat("doctor", tmp_path, "--json")["ok"]
    (tmp_path / "2.jpg").write_bytes(b"not a picture")
    *others, target = wat("doctor", tmp_path, "--json", exit_code=1)["checks"]
    assert all(check["ok"] for check in others)
    assert "2.jpg" in target["detail"]


@pytest.mark.parametrize("arguments", [["--help"], ["ask", "--help"], ["ask", "missing.mp4", "Who?"]])
def test_help_and_refusals_do_not_load_torch(arguments):
    result = subprocess.run([WAT, *arguments], capture_output=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert b" typer\n" in result.stderr
    assert b" torch\n" not in result.stderr


def test_bad_input_gets_one_line(colours, tmp_path):
    assert "missing.mp4 cannot be read" in refusal("ask", "missing.mp4", "Who?")
    assert "empty" in refusal("ask", "", "Who?", cwd=tmp_path)
    assert refusal("ask", colours, " ") == "wat: The question is empty."
    assert "colours.mp4 cannot be written" in refusal("ask", colours, "Who?", "--save", colours)
    assert "after its end" in refusal("search", colours, "a van", "--since", "5", "--at", "2")


def test_a_model_that_cannot_be_downloaded_gets_one_line(colours):
    line = refusal("ask", colours, "Who?", "--model", "nobody/nothing", env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert "nobody/nothing cannot be downloaded" in line


def test_a_write_that_fails_gets_one_line_and_loses_nothing(busy_clip):
    before = wat("search", busy_clip, "anything", "--at", "9", "--json")
    line = refusal(
        "search", busy_clip, "anything", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999,) * 2)
    )
    assert "cannot be written: File too large" in line
    assert wat("search", busy_clip, "anything", "--at", "9", "--json") == before


def test_ctrl_c_gets_one_line_and_watching_resumes(tmp_path):
    clip = media.write_video(tmp_path / "long.mp4", [media.mosaic(seed, (320, 240), 80) for seed in range(400)])
    (tmp_path / "wat.toml").write_text('disk_budget = "30MB"')
    arguments = ["search", clip, "anything", "--limit", "999", "--config", tmp_path / "wat.toml", "--json"]
    with subprocess.Popen([WAT, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list((tmp_path / "data").glob("files/streams/*/*.checkpoint")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("wat: Interrupted.\n", 130)
    assert sorted(hit["time"] for hit in wat(*arguments)["hits"]) == list(range(400))
