import json

import pytest

import media
import tiny
from wat_pipeline.settings import load_settings


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    return tiny.qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="session")
def settings(tiny_settings):
    return load_settings(**tiny_settings, evidence_frames=2)


@pytest.fixture(scope="session")
def write_set(tmp_path_factory):
    def write(train, validation):
        folder = tmp_path_factory.mktemp("set")
        for split, examples in (("train", train), ("validation", validation)):
            (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(example)}\n" for example in examples))
        return folder

    return write


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Three of six seconds, with a new picture in each."""
    folder = tmp_path_factory.mktemp("videos")
    reels = [[media.mosaic(10 * number + second) for second in range(6)] for number in range(3)]
    return [str(media.write_video(folder / f"{number}.mp4", reel)) for number, reel in enumerate(reels)]


@pytest.fixture(scope="session")
def data(write_set, videos):
    first, second, third = videos
    return write_set(
        [
            {"video": first, "question": "Who came?", "answer": "A fox.", "ask_at": 3, "evidence": [[1, 1]]},
            {"video": first, "question": "What was left?", "options": ["A box", "A bag"], "answer": "A bag"},
            {"video": second, "question": "Où était le café ?", "answer": "Là.", "evidence": [[0, 1], [4, 4]]},
            {"video": second, "question": "What is there now?", "answer": "Rain.", "ask_at": 2},
        ],
        [
            {"video": third, "question": f"What was seen at {at}?", "answer": "Tiles.", "evidence": [[at, at]]}
            for at in range(3)
        ],
    )
