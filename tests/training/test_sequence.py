"""The sequence in docs/training.md, with real clips, real models, two Ray workers and MinIO."""

import json

import pytest
from pyarrow import fs

import tiny
from programs import WAT, run, wat
from wat_pipeline.settings import load_settings
from wat_services.bench.server import running_server
from wat_training.cluster.storage import bucket

pytestmark = [pytest.mark.models, pytest.mark.training]


def test_label_train_evaluate_and_serve(shared, s3, tmp_path, monkeypatch):
    footage, data, out = shared / "footage", tmp_path / "set", tmp_path / "first-run"
    labels = json.loads((footage / "labels.json").read_text())["clips"]
    (exam,) = ({**clip, "file": str(footage / clip["file"])} for clip in labels if clip["name"] == "warehouse_worker")
    (tmp_path / "labels.json").write_text(json.dumps({"clips": [exam]}))
    clips = [footage / f"clips/{name}.mp4" for name in ("classroom", "flower_opening", "shop_aisle")]
    for name, value in {"model": tiny.SMALLEST_REAL_VLM, "answer_tokens": 24, "data_dir": tmp_path / "data"}.items():
        monkeypatch.setenv(f"WAT_{name.upper()}", str(value))

    flags = ["--scene", 3, "--exclude", tmp_path / "labels.json", "--out", data]
    built = wat("data", "label", *clips, exam["file"], *flags, "--json")
    assert (built["sources"], built["dropped"]) == ({"train": 2, "validation": 1}, {"evaluation video": 1})

    with monkeypatch.context() as environment:
        for name, value in s3.items():
            environment.setenv(f"WAT_{name.upper()}", str(value))
        changes = [f"--set={change}" for change in ("workers=2", "batch_size=2", "checkpoint_steps=2")]
        outcome = json.loads(run(WAT, "train", "lora", "--data", data, "--out", out, *changes, "--json"))
    assert outcome["labelled_by"] == {"model": built["examples"]["train"]}
    assert outcome["after"]["answer_loss"] < outcome["before"]["answer_loss"]
    files, prefix = bucket(load_settings(**s3))
    stored = [
        file for file in files.get_file_info(fs.FileSelector(f"{prefix}/training", recursive=True)) if file.is_file
    ]
    assert {"run.json", "README.md", "fusion.safetensors", "vlm.safetensors"} <= {file.base_name for file in stored}
    assert not any(s3["s3_secret_key"].encode() in files.open_input_file(file.path).read() for file in stored)

    def scores(target):
        return [hit["score"] for hit in wat("search", target, "a worker", "--json")["hits"]]

    untrained = scores(exam["file"])
    monkeypatch.delenv("WAT_MODEL")
    monkeypatch.setenv("WAT_TRAINED", outcome["folder"])
    report = wat("eval", "clips", tmp_path, "--out", tmp_path / "scores", "--json")
    assert tiny.SMALLEST_REAL_VLM in report["setup"]

    with running_server(tmp_path / "data"):
        wat("streams", "add", "floor")
        wat("streams", "import", "floor", exam["file"], "--start", "2027-01-01T09:00")
        assert wat("ask", "floor", "What did the worker wear?", "--json")["text"]
        served = scores("floor")
    assert served == pytest.approx(scores(exam["file"]), abs=2e-3)
    assert served != pytest.approx(untrained, abs=2e-3)
