import json

import pytest

import media
from wat_training.evaluation import examiner


@pytest.fixture
def videos(tmp_path, tiny_environment, tiny_models, monkeypatch):
    """Writes videos of eight unlike seconds into the folder `videos`, for commands that run tiny models."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(examiner, "Models", lambda settings: tiny_models)

    def write(*names):
        for number, name in enumerate(names):
            (path := tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
            media.write_video(path, [media.mosaic(10 * number + second) for second in range(8)], format="mp4")

    return write


@pytest.fixture
def clips(videos, tmp_path):
    names = [f"{number}.mp4" for number in range(3)]
    videos(*names)
    asked = {"question": "What was it?", "options": ["this", "that"], "answer": 0}
    questions = [{**asked, "kind": "past"}, {**asked, "kind": "now", "ask_at": 3}]
    labels = [
        {"file": name, "events": [{"text": "tiles", "spans": [[1, 4]]}], "questions": questions} for name in names
    ]
    (tmp_path / "videos/labels.json").write_text(json.dumps({"clips": labels}))
    return tmp_path / "videos"
